"""Telegram Desktop's JSON: one chat, or a whole account."""

import json
import re
from pathlib import PurePosixPath
from typing import Any

from fedkeys.corpora.exports.json_text import objects, string
from fedkeys.corpora.exports.log import BOT, FORWARDED, LOCATION, MEDIA, POLL, SYSTEM, Log
from fedkeys.corpora.exports.times import instant

TELEGRAM = "Telegram"
_WITHOUT_TEXT = {"poll": POLL, "location_information": LOCATION, "photo": MEDIA, "file": MEDIA, "media_type": MEDIA}
_OWN_KEYS = {"date_unixtime", "actor_id", "text_entities"}
_ESCAPE = re.compile(r'\\(?:(["\\/bfnrt]|u[0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|)')
# Telegram gives each value a line of its own, so the line's end shows where a string ends.
_STRING_LINE = re.compile(r'^([ \t]*(?:"\w+": )?")((?:(?!"\w+":).)*)(?=",?\r?$)', re.MULTILINE)
_MISSING_COMMA = re.compile(r'(?<=[\w"\]}])(?=\r?\n +["\[{])')
_STRING_OR_FAULT = re.compile(
    r'"(?:[^"\\]++|\\.)*+"|(?P<comma>,)(?=\s*[,\]}])'
    r'|(?<=":) *+(?!\s*[\[{"]|(?:-?\d[\d.eE+-]*|true|false|null)\s*[,\]}])(?P<bare>.*?)(?=,?\r?\n|, ?"|\}\s*[,\]}])'
)


def mended_json(text: str) -> str:
    """Mend the JSON that Telegram Desktop gets wrong: C's escapes, and quotes or commas, spare or missing."""
    if not re.search(r'"(?:from_id|actor_id|date_unixtime)":', text):
        return text
    text = _ESCAPE.sub(lambda it: it[0] if it[1] else rf"\u00{it[2]}" if it[2] else r"\\", text)
    text = _STRING_LINE.sub(lambda it: it[1] + re.sub(r'(\\.)|"', lambda part: part[1] or r"\"", it[2]), text)
    text = _MISSING_COMMA.sub(",", text)
    return _STRING_OR_FAULT.sub(
        lambda it: "" if it["comma"] else it[0] if it["bare"] is None else json.dumps(it["bare"]), text
    )


def is_telegram(document: Any) -> bool:
    """Tell whether a JSON document is Telegram's, by the keys of its messages."""
    return isinstance(document, dict) and any(
        not _OWN_KEYS.isdisjoint(message)
        or (message.get("type") in ("message", "service") and ("from" in message or "actor" in message))
        for chat in _chats(document)
        for message in objects(chat.get("messages"))[:20]
    )


def read_telegram(document: dict[str, Any]) -> list[Log]:
    """Read each chat of an export."""
    return [_read_chat(chat) for chat in _chats(document)]


def _chats(document: dict[str, Any]) -> list[dict[str, Any]]:
    sections = objects([document.get("chats"), document.get("left_chats")])
    return [chat for section in sections for chat in objects(section.get("list"))] or [document]


def _read_chat(chat: dict[str, Any]) -> Log:
    log = Log(TELEGRAM, thread=string(chat.get("id")) or None)
    for message in objects(chat.get("messages")):
        text = _text(message.get("text") or message.get("text_entities"))
        if file := string(message.get("file")):
            log.attachments.add(PurePosixPath(file).name)
        if reason := _not_typed(message, text):
            log.skipped[reason] += 1
            continue
        # Names aren't unique, and a deleted account has none.
        account, name = string(message.get("from_id")), string(message.get("from")).strip()
        if account:
            account = f"user{account}" if account.isdigit() else account  # as older exports wrote it
            log.accounts[account] = name or log.accounts.get(account, "")
        person = account or name or ("Deleted account" if "from" in message else "")
        log.add(person, text, instant(message.get("date_unixtime") or message.get("date")))
    return log


def _not_typed(message: dict[str, Any], text: str) -> str | None:
    if string(message.get("type")).strip().lower() == "service":
        return SYSTEM
    if "forwarded_from" in message:  # null, if that account was deleted
        return FORWARDED
    if "via_bot" in message:
        return BOT
    return None if text else next((reason for key, reason in _WITHOUT_TEXT.items() if key in message), None)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "".join(string(part.get("text") if isinstance(part, dict) else part) for part in value)
    return string(value)
