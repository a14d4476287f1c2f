"""Messenger's and Instagram's JSON, and the layout in which Messenger saves encrypted chats."""

import re
from pathlib import PurePosixPath
from typing import Any

from fedkeys.device_sim.data.exports.json_text import objects, string
from fedkeys.device_sim.data.exports.log import CALL, DELETED, MEDIA, POLL, REACTION, SYSTEM, Log
from fedkeys.device_sim.data.exports.times import instant

MESSENGER = "Messenger or Instagram"
_MEDIA_KEYS = ("photos", "videos", "audio_files", "gifs", "files", "sticker", "share", "media")
_TYPES = {"call": CALL, "subscribe": SYSTEM, "unsubscribe": SYSTEM, "placeholder": SYSTEM}
_DELETED_ACCOUNT = re.compile(r"(?:facebook|instagram|messenger) user", re.IGNORECASE)
_REACTED = re.compile(r"Liked a message|Reacted \S{1,12} to your message")
# Nothing marks these but their words, which follow the sender's name.
_NOTICES = {
    REACTION: re.compile(r"liked a message\.?|reacted \S{1,12} to your message\.?"),
    MEDIA: re.compile(r"sent (?:an attachment|a (?:photo|video|sticker|GIF|link|voice message|(?:live )?location))\."),
    CALL: re.compile(
        r"(?:started|joined|missed) (?:an?|the|your) (?:audio |video )?(?:call|video chat)(?: from .+)?\.?|called you\."
    ),
    POLL: re.compile(r"(?:created a poll:|(?:voted for|(?:changed|removed) \w+ vote (?:to|for)) .+ in the poll).*"),
    DELETED: re.compile(r"unsent a message\.?"),
    SYSTEM: re.compile(
        r"(?:(?:added|removed) .+ (?:to|from) the group|(?:left|created|joined) the group|named the group .+"
        r"|changed the (?:group photo|(?:chat )?theme(?: to .+)?)|(?:un)?pinned a message|shared a story"
        r"|(?:set|cleared) (?:the|your|his|her|their) (?:own )?(?:nickname|emoji|quick reaction).*)\."
    ),
}
_CONNECTED = re.compile(r"You are now connected on Messenger\.?|The (?:video chat|(?:video )?call) ended\.")
# What "É»" or "ß«" would turn into, were it taken for UTF-8.
_UNLIKELY = re.compile(r"[\u0260-\u027f\u07c0-\u07ff]")


def is_messenger(document: Any) -> bool:
    if not isinstance(document, dict) or not isinstance(document.get("messages"), list):
        return False
    messages = objects(document["messages"][:20])
    if "participants" in document and not messages:
        return True
    return any("sender_name" in each or "senderName" in each for each in messages) and (
        "participants" in document or any("timestamp_ms" in each or "isUnsent" in each for each in messages)
    )


def read_messenger(document: dict[str, Any]) -> list[Log]:
    thread = PurePosixPath(string(document.get("thread_path"))).name  # archiving a thread changes its folder
    log, messages = Log(MESSENGER, thread=thread or None), objects(document["messages"])
    newest_first = any("sender_name" in each for each in messages)
    for message in reversed(messages) if newest_first else messages:
        name = repaired(string(message.get("sender_name") or message.get("senderName")))
        text = repaired(string(message.get("content") or message.get("text")))
        for sent in objects(message.get("files")) + objects(message.get("media")):
            log.attachments.add(PurePosixPath(repaired(string(sent.get("uri")))).name)
        if reason := _not_typed(message, name, text.strip()):
            log.skipped[reason] += 1
            continue
        if name and thread and _DELETED_ACCOUNT.fullmatch(name):  # every one of them has this name
            log.accounts[thread], name = name, thread
        log.add_in_turn(name, text, instant(message.get("timestamp_ms") or message.get("timestamp")))
    return [log]


def repaired(text: str) -> str:
    """Most exports write each byte of UTF-8 as a character. Text that is right fails to decode, and is left alone."""
    try:
        decoded = text.encode("latin-1").decode()
    except UnicodeError:
        return text
    return text if _UNLIKELY.search(decoded) else decoded


def _not_typed(message: dict[str, Any], name: str, text: str) -> str | None:
    if message.get("is_unsent") or message.get("isUnsent"):
        return DELETED
    if "call_duration" in message:
        return CALL
    if reason := _TYPES.get(string(message.get("type")).lower()):
        return reason
    if not text:
        return MEDIA if any(message.get(key) for key in _MEDIA_KEYS) else None
    if _REACTED.fullmatch(text):
        return REACTION
    if _CONNECTED.fullmatch(text) or "users" in message:
        return SYSTEM
    # With an attachment, the sender may go by a name that the file doesn't give.
    subjects = (name, name.partition(" ")[0], "You", *[text.partition(" sent ")[0]] * bool(message.get("share")))
    for subject in subjects:
        if len(text) < 500 and text.startswith(subject + " "):
            for reason, notice in _NOTICES.items():
                if notice.fullmatch(text, len(subject) + 1):
                    return reason
    return None
