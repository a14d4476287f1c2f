"""The Markdown that signal-export writes. Its entries open as an iPhone's WhatsApp entries may."""

import re

from fedkeys.corpora.exports.log import CALL, DELETED, MEDIA, Log
from fedkeys.corpora.exports.times import instant

_ENTRY = re.compile(r"^\[(\d{4}-\d\d-\d\d\s\d\d:\d\d(?::\d\d)?)\]\s([^\n]{1,200}?):(?:[ \xa0]|$)", re.MULTILINE)
_FILE = r"!?\[[^\[\]\n]*\]\(\.\.?/(?:media|exported_stickers)/[^\n]*?\)|\([a-z ]{1,20} not exported\)"
# Reactions, stickers and attachments follow the text.
_MARKUP = re.compile(rf"^\(- [^\n]+ -\)|^\(\( [^\n]+ \)\)|(?:{_FILE})(?: {{2}}| *$)", re.MULTILINE)
# The message that it answers is quoted above it: between two lines of a lone >, or up to an empty line.
_QUOTE = re.compile(r"\A *\n+>(?: *\n.*?\n> *(?:\n|\Z)|.*?\n\n|[^\n]*\n)", re.DOTALL)
_CALL = re.compile(r"(?:Incoming|Outgoing|Missed|Group) (?:voice |video |group )?call(?: \(.*\))?")
_NOTICES = {"(This message was deleted)": DELETED, "": MEDIA}


def is_signal(text: str, suffix: str) -> bool:
    """Tell whether text is signal-export's: it has such entries, and is called Markdown or holds the markup."""
    return bool(_ENTRY.match(text[:1000].lstrip()) and (suffix == ".md" or _MARKUP.search(text)))


def read_signal(text: str) -> Log:
    """Read a chat, without its markup."""
    log, parts = Log("Signal", attachments={"data.json", "media"}), _ENTRY.split(text.lstrip())
    for stamp, person, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        typed = _MARKUP.sub("", _QUOTE.sub("", body)).strip()
        why_not = CALL if _CALL.fullmatch(typed) else _NOTICES.get(typed)
        log.add(person, typed, instant(stamp), why_not if body.strip() else None)
    return log
