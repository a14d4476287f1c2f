"""The XML of SMS Backup & Restore, read a piece at a time, since it holds the pictures too."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from fedkeys.corpora.exports import limits
from fedkeys.corpora.exports.decoding import guess_encoding
from fedkeys.corpora.exports.files import File
from fedkeys.corpora.exports.log import MEDIA, REACTION, Log, whole_characters
from fedkeys.corpora.exports.times import instant
from fedkeys.errors import InputError

SMS = "SMS Backup & Restore"
OWNER = "Me"
_RECEIVED, _DRAFT, _FROM = "1", "3", "137"
_CHUNK_BYTES = 2**20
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
_DECLARED = re.compile(rb"""<\?xml[^>]*encoding=["'](windows-125[0-8]|iso-8859-(?:[1-9]|15))["']""", re.IGNORECASE)

# The app writes control codes, and emoji as two surrogates, none of which XML allows. They cross the parser disguised
# as characters of the last private plane.
_REFERENCE_OR_CONTROL = re.compile(r"&#(?:(\d{1,7})|[xX]([0-9a-fA-F]{1,6}));|[\x00-\x08\x0b\x0c\x0e-\x1f]")
_FORBIDDEN = [*(code for code in range(32) if chr(code) not in "\t\n\r"), *range(0xD800, 0xE000), 0xFFFE, 0xFFFF]
_DISGUISES = {code: chr(0x10F000 + at) for at, code in enumerate(_FORBIDDEN)}
_UNMASKED = {ord(disguise): code for code, disguise in _DISGUISES.items()}


@dataclass(slots=True)
class _Message:
    box: str
    address: str
    contact: str
    time: float | None
    texts: list[str] = field(default_factory=list)
    sender: str = ""


def is_sms_backup(beginning: str) -> bool:
    """Tell whether a file that begins so is a backup of messages."""
    return beginning.startswith("<") and re.search(r"<!DOCTYPE\s+smses|<(?:smses|allsms)\b", beginning) is not None


def read_sms_backup(file: File, encoding: str | None) -> list[Log]:
    """Read the texts of a backup. Those that were sent are the person Me's."""
    messages, log = _parse(file, encoding or _encoding(file.head())), Log(SMS)
    texts = [_unmasked("\n".join(message.texts)) for message in messages]
    openings = {(_number(each.address), _opening(text)) for each, text in zip(messages, texts, strict=True)}
    # A group's message lists all its members' names, in no useful order. Other messages tell whose each number is.
    contacts = {_number(each.address): each.contact for each in messages if each.contact and "~" not in each.address}
    spellings: dict[str, str] = {}
    for message, text in zip(messages, texts, strict=True):
        if message.box == _DRAFT:
            log.skipped["draft"] += 1
        elif not message.texts:
            log.skipped[MEDIA] += 1
        elif _is_a_reaction(text.strip(), message.address, openings):
            log.skipped[REACTION] += 1
        elif message.box != _RECEIVED:
            log.add_in_turn(OWNER, text, message.time)
        else:
            address = (message.sender if "~" in message.address else message.address) or message.sender
            number = _number(address)
            name = "~" not in message.address and message.contact
            name = name or (number and contacts.get(number)) or spellings.setdefault(number, address)
            log.add_in_turn(f"{name} ({address})" if name == OWNER else _unmasked(name), text, message.time)
    return [log]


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


def _parse(file: File, encoding: str) -> list[_Message]:
    messages: list[_Message] = []
    open_tags: list[str] = []

    def start(tag: str, values: dict[str, str]) -> None:
        open_tags.append(tag)
        if len(open_tags) > limits.XML_DEPTH:
            raise InputError(f"The XML is nested more than {limits.XML_DEPTH} deep, which is the limit.")
        if tag in ("sms", "mms"):
            contact = values.get("contact_name", "").strip()
            box = values.get("type" if tag == "sms" else "msg_box", _RECEIVED).strip()
            contact = "" if contact in _NO_NAME else contact
            texts = [values.get("body", "")] if tag == "sms" else []
            messages.append(_Message(box, values.get("address", ""), contact, instant(values.get("date")), texts))
        elif "mms" in open_tags:
            if tag == "part" and values.get("ct", "").lower().startswith("text/plain"):
                messages[-1].texts.append(values.get("text", ""))
            elif tag == "addr" and values.get("type") == _FROM:
                messages[-1].sender = values.get("address", "")

    def refuse(*_: object) -> None:
        raise InputError("It declares XML entities, which no backup does. They are never expanded.")

    parser = expat.ParserCreate("utf-8")
    parser.StartElementHandler, parser.EndElementHandler = start, lambda _: open_tags.pop()
    parser.EntityDeclHandler = refuse
    try:
        for at, piece in enumerate(_whole_tags(file, encoding)):
            text = piece if at else piece.lstrip("\ufeff \t\r\n")
            parser.Parse(_REFERENCE_OR_CONTROL.sub(_disguised, text).encode(), False)
        parser.Parse(b"", True)
    except expat.ExpatError as error:
        raise InputError(f"The XML is damaged or cut short: {error}. Make the backup again.") from error
    return messages


def _whole_tags(file: File, encoding: str) -> Iterator[str]:
    """Pieces that end before a tag: no reference is cut in two, and expat never starts a long tag again."""
    decoder, waiting, waiting_chars = codecs.getincrementaldecoder(encoding)("replace"), list[str](), 0
    with file.open(limits.SMS_BACKUP_BYTES) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            before, bracket, after = decoder.decode(chunk).rpartition("<")
            if bracket:
                yield "".join([*waiting, before])
                waiting, waiting_chars = [], 0
            waiting.append(bracket + after)
            if (waiting_chars := waiting_chars + len(after)) > limits.FILE_BYTES:
                raise InputError(f"One tag is longer than the limit, {limits.FILE_BYTES:,} characters.")
    yield "".join(waiting)


def _encoding(head: bytes) -> str:
    declared = _DECLARED.match(head.lstrip())
    return guess_encoding(head) if b"\0" in head else declared[1].decode() if declared else "utf-8"


def _disguised(found: re.Match[str]) -> str:
    code = int(found[1]) if found[1] else int(found[2], 16) if found[2] else ord(found[0])
    return _DISGUISES.get(code, found[0])


def _unmasked(text: str) -> str:
    return text if text.isascii() else whole_characters(text.translate(_UNMASKED))


def _number(address: str) -> str:
    """The same with or without a country's code and punctuation."""
    return re.sub(r"\D", "", address)[-9:] if re.fullmatch(r"[\d\s()+.-]+", address) else address
