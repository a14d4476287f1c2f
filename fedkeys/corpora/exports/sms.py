"""The XML of SMS Backup & Restore, read a piece at a time, since it holds the pictures too."""

import io
import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from fedkeys.corpora.exports.files import FILE_BYTES, File
from fedkeys.corpora.exports.log import MEDIA, REACTION, Log, whole_characters
from fedkeys.corpora.exports.times import instant
from fedkeys.errors import InputError

SMS = "SMS Backup & Restore"
SMS_OPENING = re.compile(r"\s*(?=<).*?<(?:smses|allsms)\b", re.DOTALL)
OWNER = "Me"
_RECEIVED, _DRAFT, _FROM = "1", "3", "137"
_NO_NAME = ("", "null", "(Unknown)")
_TAPBACK = re.compile(
    r"(?:Liked|Loved|Disliked|Laughed at|Emphasi[sz]ed|Questioned|Edited to|(?:Reacted (?:with )?)?[^\w“]{1,16} to"
    r"|Reacted with a sticker to|Removed (?:an? \w+(?: mark)?|\W{1,16}) from) "
    r"(?:“.*”|(?:an?|\d+) (?:image|photo|movie|video|attachment|sticker|contact|location|GIF|link|[\w ]*message)s?)\.?",
    re.DOTALL,
)
_GOOGLES_MARK = re.compile(r"([\u200b\u200c])\W{1,16}\1")  # around the emoji, in every language
# The longest and the shortest, since the message may hold quotes, and so may the name of the reaction.
_QUOTATIONS = [re.compile(rf'["“„«「”]({span})["”“»」]', re.DOTALL) for span in (".+", ".+?")]
# All of English's reactions are known, so these words around a quotation were typed, as was a question.
_CONVERSATION = re.compile(
    r"[?!？,]|\b(?:i|you|he|she|we|they|my|said|says?|means?|wrote|what|who|the|there|that|it|is|was|but|and|with"
    r"|like|yes|lol|re|about)\b",
    re.IGNORECASE,
)
_OPENING_CHARS, _LONGEST_REACTION = 20, 2_000
# The app writes control codes, and emoji as two surrogates, none of which XML allows.
_REFERENCES = re.compile(r"(?:&#(?:\d{1,5}|x[0-9a-fA-F]{1,4});)+")
_FORBIDDEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class _Sms(NamedTuple):
    box: str
    address: str
    """A group's lists all its members, with a ~ between them."""
    contact: str
    sender: str
    time: float | None
    text: str | None


def read_sms_backup(file: File, encoding: str) -> Log:
    """Read the texts of a backup. Those that were sent are the person Me's."""
    messages, log = list(map(_sms, _elements(file, encoding))), Log(SMS)
    openings = {(_number(each.address), _opening(each.text)) for each in messages if each.text}
    # A group's message lists its members' names in no useful order. Other messages tell whose each number is.
    names = {_number(each.sender): each.sender for each in reversed(messages)}
    names |= {_number(each.address): each.contact for each in messages if each.contact and _number(each.address)}
    for each in messages:
        name = each.contact or names[_number(each.sender)]
        if each.box != _RECEIVED:
            name = OWNER
        elif name == OWNER:
            name = f"{name} ({each.sender})"
        log.add(name, each.text or "", each.time, _why_not(each, openings))
    return log


def _why_not(sms: _Sms, openings: set[tuple[str, str]]) -> str | None:
    if sms.box == _DRAFT:
        return "draft"
    if sms.text is None:
        return MEDIA
    return REACTION if _is_a_reaction(sms.text.strip(), sms.address, openings) else None


def _is_a_reaction(text: str, address: str, openings: set[tuple[str, str]]) -> bool:
    """A phone sends a reaction as a few words, in its own language, around a quotation of the conversation."""
    if _TAPBACK.fullmatch(text):
        return True
    if text[:1].islower() or len(text) > _LONGEST_REACTION:
        return False
    for quotation in (found for pattern in _QUOTATIONS for found in pattern.finditer(text)):
        around = (text[: quotation.start()] + text[quotation.end() :]).strip(" .")
        is_a_formula = 0 < len(around) < 60 and "\n" not in around and not _CONVERSATION.search(around)
        if _GOOGLES_MARK.search(around) or (is_a_formula and (_number(address), _opening(quotation[1])) in openings):
            return True
    return False


def _opening(text: str) -> str:
    """How a message begins. A reaction cuts a long one short."""
    return text.strip().rstrip("….")[:_OPENING_CHARS]


def _sms(element: Element) -> _Sms:
    address, contact = element.get("address", ""), element.get("contact_name", "").strip()
    is_a_group = "~" in address
    senders = [each.get("address", "") for each in element.iter("addr") if each.get("type") == _FROM]
    sender = senders[-1] if senders and (is_a_group or not address) else address
    parts = [each.get("text", "") for each in element.iter("part") if each.get("ct", "").startswith("text/plain")]
    text = element.get("body", "") if element.tag == "sms" else "\n".join(parts) if parts else None
    box = element.get("type" if element.tag == "sms" else "msg_box", _RECEIVED).strip()
    return _Sms(
        box, address, "" if is_a_group or contact in _NO_NAME else contact, sender, instant(element.get("date")), text
    )


def _elements(file: File, encoding: str) -> Iterator[Element]:
    """Parse the messages a line at a time, which is a tag at a time as the app writes them."""
    parser: XMLPullParser[Element] = XMLPullParser()
    file.charge()
    try:
        with file.open() as stream:
            lines = io.TextIOWrapper(stream, encoding, "replace")
            while line := lines.readline(FILE_BYTES):
                parser.feed(_FORBIDDEN.sub("", _REFERENCES.sub(_mended, line.lstrip("\ufeff\n"))))
                for *_, element in parser.read_events():
                    if isinstance(element, Element) and element.tag in ("sms", "mms"):
                        yield element
                        element.clear()
        parser.close()
    except ParseError as error:
        raise InputError(f"The XML is damaged or cut short: {error}. Make the backup again.") from error


def _mended(references: re.Match[str]) -> str:
    codes = [int(code[1:], 16) if code[0] == "x" else int(code) for code in re.findall(r"\w+", references[0])]
    text = _FORBIDDEN.sub("", whole_characters("".join(map(chr, codes))))
    return "".join(f"&#{ord(character)};" for character in text)


def _number(address: str) -> str:
    """The same with or without a country's code and punctuation."""
    return re.sub(r"\D", "", address)[-9:] if re.fullmatch(r"[\d\s()+.-]+", address) else address
