"""The languages that have a dictionary."""

# Those of wordfreq's lists that hold words as they stand between spaces: not Chinese, Japanese or Korean.
LANGUAGES = (
    *("ar", "bg", "bn", "ca", "cs", "da", "de", "el", "en", "es", "fa", "fi", "fil", "fr", "he", "hi", "hu", "id"),
    *("is", "it", "lt", "lv", "mk", "ms", "nb", "nl", "pl", "pt", "ro", "ru", "sh", "sk", "sl", "sv", "ta", "tr"),
    *("uk", "ur", "vi"),
)
