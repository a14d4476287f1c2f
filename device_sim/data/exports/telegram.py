"""Telegram Desktop's JSON: one chat, or a whole account."""

from pathlib import PurePosixPath
from typing import Any

from fedkeys.device_sim.data.exports.json_text import objects, string
from fedkeys.device_sim.data.exports.log import FORWARDED, LOCATION, MEDIA, POLL, SYSTEM, Log
from fedkeys.device_sim.data.exports.times import instant

TELEGRAM = "Telegram"
_WITHOUT_TEXT = {"poll": POLL, "location_information": LOCATION, "photo": MEDIA, "file": MEDIA, "media_type": MEDIA}
_OWN_KEYS = {"date_unixtime", "actor_id", "text_entities"}


def is_telegram(document: Any) -> bool:
    return isinstance(document, dict) and any(
        not _OWN_KEYS.isdisjoint(message)
        or (message.get("type") in ("message", "service") and ("from" in message or "actor" in message))
        for chat in _chats(document)
        for message in objects(chat.get("messages"))[:20]
    )


def read_telegram(document: dict[str, Any]) -> list[Log]:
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
        log.add_in_turn(person, text, instant(message.get("date_unixtime") or message.get("date")))
    return log


def _not_typed(message: dict[str, Any], text: str) -> str | None:
    if string(message.get("type")).strip().lower() == "service":
        return SYSTEM
    if "forwarded_from" in message:  # null, if that account was deleted
        return FORWARDED
    if "via_bot" in message:
        return "written by a bot"
    return None if text else next((reason for key, reason in _WITHOUT_TEXT.items() if key in message), None)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "".join(string(part.get("text") if isinstance(part, dict) else part) for part in value)
    return string(value)
