"""Bytes to text, however they were saved."""

import codecs
import re
from contextlib import suppress

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_BINARY_MARKS = (b"%PDF-", b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"OggS\0", b"PK\x03\x04", b"{\\rtf")
_CONTROL = re.compile(r"[\x00-\x06\x0e-\x19]")
_SAMPLE_BYTES = 200_000

# A few accents among plain letters are too little for statistics. But they must all belong to one alphabet.
_ALPHABETS = {
    "cp1252": ("àâæçéèêëîïôœùûüÿ", "äöüßé", "áéíóúüñ", "áàâãçéêíóôõúü", "àèéìíòóùú", "åäöæøé", "äöõüšž"),
    "cp1250": ("ąćęłńóśźż", "áčďéěíňóřšťúůýž", "áäčďéíĺľňóôŕšťúýž", "áéíóöőúüű", "čćđšž", "ăâîşţ"),
    "cp1254": ("çğıİöşüâîû",),
    "cp1257": ("ąčęėįšųūž", "āčēģīķļņšūž"),
}
_OTHER_SCRIPTS = ["cp1251", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "gb18030", "cp949", "cp950"]
_SYMBOL_IN_A_WORD = re.compile(r"[a-z][¡-¬¯-³¶¸-º¼-¿ˇ˘˛˝][a-z]|[a-z][³¹]|³[a-z]")


def unicode_encoding(head: bytes) -> str | None:
    """From a byte-order mark, or from the zeros that UTF-16 has in every other byte of ASCII."""
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[::2].count(0), head[1::2].count(0)
    zeros, encoding = max(even, odd), "utf-16-be" if even > odd else "utf-16-le"
    if zeros < 2 or min(even, odd) > zeros / 4:
        return None
    # In other scripts, the zeros are those of spaces and line breaks.
    spaces = len(re.findall(r"[ \t\r\n]", head.decode(encoding, "replace")))
    return encoding if zeros > len(head) / 4 or spaces > max(1, zeros / 20) else None


def peek(head: bytes) -> str | None:
    """Roughly how a file begins, or None if it isn't text."""
    text = head.decode(unicode_encoding(head) or "utf-8", "replace").rstrip("\0")
    if head.startswith(_BINARY_MARKS) or (head and not text) or len(_CONTROL.findall(text)) > 2 + len(text) / 50:
        return None
    return text.lstrip("\ufeff \t\r\n")


def decode(data: bytes) -> tuple[str, str | None]:
    """The text, and the code page if one had to be guessed."""
    if encoding := unicode_encoding(data[:4096]):
        return data.decode(encoding, "replace").lstrip("\ufeff").rstrip("\0\x1a"), None
    text = data.decode("utf-8", "replace")
    broken = text.count("\ufffd") - data.count("\ufffd".encode())
    if broken and len(text) - len(text.encode("ascii", "ignore")) < 3 * broken:  # else UTF-8 with a few bytes damaged
        page = _code_page(data)
        return data.decode(page, "replace").rstrip("\0\x1a"), page
    return text.rstrip("\0\x1a"), None


def unix_lines(text: str) -> str:
    return re.sub(r"\r+\n?", "\n", text) if "\r" in text else text


def _code_page(data: bytes) -> str:
    sample = b"\n".join(line for line in data.splitlines() if not line.isascii())[:_SAMPLE_BYTES]
    runs = re.findall(rb"[\x80-\xff]+", sample)
    if sum(len(run) for run in runs if len(run) > 2) > sum(map(len, runs)) / 2:
        from charset_normalizer import from_bytes

        if best := from_bytes(sample, cp_isolation=_OTHER_SCRIPTS, threshold=0.5).best():
            return best.encoding
    for page, alphabets in _ALPHABETS.items():
        with suppress(UnicodeDecodeError):
            text = sample.decode(page)
            letters = {each for each in set(text) - set("ªºµ") if each.isalpha() and not each.isascii()}
            if not _SYMBOL_IN_A_WORD.search(text) and any(letters <= set(each + each.upper()) for each in alphabets):
                return page
    return "cp1252"
