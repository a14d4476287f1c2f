"""Messenger's and Instagram's JSON, and the layout in which Messenger saves encrypted chats."""

import re
from difflib import SequenceMatcher
from pathlib import PurePosixPath
from typing import Any

from fedkeys.corpora.exports.json_text import objects, string
from fedkeys.corpora.exports.log import CALL, DELETED, MEDIA, POLL, REACTION, SYSTEM, Log
from fedkeys.corpora.exports.times import instant
from fedkeys.corpora.exports.whatsapp.phrases import MESSAGE_WORD

MESSENGER = "Messenger or Instagram"
_MEDIA_KEYS = ("photos", "videos", "audio_files", "gifs", "files", "sticker", "share", "media")
_TYPES = {"call": CALL, "subscribe": SYSTEM, "unsubscribe": SYSTEM, "placeholder": SYSTEM}
_DELETED_ACCOUNT = re.compile(r"(?:facebook|instagram|messenger) user", re.IGNORECASE)
_LIKED = (
    r"liked a message|a aimé un message|gefällt eine nachricht|le (?:gustó|ha gustado) un mensaje"
    r"|curtiu uma mensagem|ha messo .?mi piace.? a un messaggio|vond een bericht leuk"
)
# Nothing marks these but their words. Those of the first table follow the sender's name, and the others stand alone.
_AFTER_A_NAME = {
    REACTION: rf"{_LIKED}|reacted \S{{1,12}} to your message",
    MEDIA: r"sent (?:an attachment|an? (?:photo|video|sticker|GIF|link|voice message|(?:live )?location)|\d+ photos)",
    CALL: r"(?:started|joined|missed) (?:an?|the|your) (?:audio |video )?(?:call|video chat)(?: (?:from|with) .+)?",
    POLL: r"(?:created a poll:|(?:voted for|(?:changed|removed) \w+ vote (?:to|for)) .+ (?:in|to) the poll).*",
    DELETED: r"unsent a message",
    SYSTEM: r"(?:added|removed) .+ (?:to|from) the (?:group|chat)|(?:left|created|joined) the group|named the group .+"
    r"|changed the (?:group (?:photo|name to .+)|(?:chat )?theme(?: to .+)?)|(?:un)?pinned a message|shared a story"
    r"|(?:set|cleared) (?:the|your|his|her|their) (?:own )?(?:nickname|emoji|quick reaction).*|called you(?=\.)"
    r"|turned (?:on|off) (?:disappearing messages|vanish mode|member approval).*|took a screenshot(?=\.)",
}
_ALONE = {
    REACTION: rf"(?=[A-Z])(?i:{_LIKED})|Reacted \S{{1,12}} to your message",
    CALL: r"(?:The (?:video chat|(?:video )?call)|Video chat|(?:Audio|Video) call|Call) ended",
    POLL: r"This poll is no longer available|.+['’]s poll has multiple updates",
    DELETED: r"This message (?:was unsent|is no longer available)|Message unavailable",
    SYSTEM: r"You are now connected on Messenger|Say hi to your new Facebook friend, .+|A contact left the group"
    r"|You can now (?:message and call|call) each other and see .+|.+ wasn['’]t notified about this message because .+",
}
_NOTICES = [{why: re.compile(rf"(?:{words})\.?") for why, words in table.items()} for table in (_ALONE, _AFTER_A_NAME)]
# Nobody tells of their own deeds by name, so after the sender's name any English verb in the past will do.
_DEED = re.compile(r"(?:[a-z]{3,}ed|sent|set|made|took|left|is now) (?!.*\b(?:I|me|my)\b)[^?!]+")
_REACTED = re.compile(
    r"(?=.*\b(?i:r[eé]agi|reaccion(?:ó|ad|aste)|reageerde|zareagowa|отреагирова))[^?]*[\u2600-\U0001faff]\S* [^?]+"
)
_ATTACHMENT = re.compile(
    r".*(?: sent an attachment|pièce jointe|Anhang|adjunto|allegato|anexo|bijlage|załącznik|вложение).*\."
)
_EDITED = re.compile(r" \((?:edited|bearbeitet|modifié|editad[oa]|modificato|bewerkt|düzenlendi|изменено)\)\Z", re.I)
_EDIT_SECONDS, _EDIT_SIMILARITY = 15 * 60, 0.6
# What "É»" or "ß«" would turn into, were it taken for UTF-8.
_UNLIKELY = re.compile(r"[\u0260-\u027f\u07c0-\u07ff]")


def is_messenger(document: Any) -> bool:
    """Tell whether a JSON document is a thread of Messenger or Instagram."""
    if not isinstance(document, dict) or not isinstance(document.get("messages"), list):
        return False
    messages = objects(document["messages"][:20])
    if "participants" in document and not messages:
        return True
    return any("sender_name" in each or "senderName" in each for each in messages) and (
        "participants" in document or any("timestamp_ms" in each or "isUnsent" in each for each in messages)
    )


def read_messenger(document: dict[str, Any]) -> list[Log]:
    """Read a thread, oldest message first."""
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
        time = instant(message.get("timestamp_ms") or message.get("timestamp"))
        if edited := _EDITED.search(text := text.strip()):
            text = text[: edited.start()]
            _drop_draft(log, name, text, time or 0.0)
        log.add(name, text, time)
    return [log]


def repaired(text: str) -> str:
    """Undo the way in which most exports write each byte of UTF-8 as a character. Text that is right is left alone."""
    try:
        decoded = text.encode("latin-1").decode()
    except UnicodeError:
        return text
    return text if _UNLIKELY.search(decoded) else decoded


def _drop_draft(log: Log, name: str, text: str, time: float) -> None:
    """Instagram lists an edited message again, and names no original. That is the sender's likest recent message."""
    likeness = {
        at: SequenceMatcher(None, each.text[:200], text[:200], autojunk=False).ratio()
        for at, each in enumerate(reversed(log.messages[-30:]), 1)
        if each.person == name and time - each.time <= _EDIT_SECONDS
    }
    draft = max(likeness, key=likeness.__getitem__, default=0)
    if likeness.get(draft, 0) >= _EDIT_SIMILARITY:
        del log.messages[-draft]
        log.skipped["replaced by an edit"] += 1


def _not_typed(message: dict[str, Any], name: str, text: str) -> str | None:
    if message.get("is_unsent") or message.get("isUnsent"):
        return DELETED
    if "call_duration" in message:
        return CALL
    if reason := _TYPES.get(string(message.get("type")).lower()):
        return reason
    has_media = any(message.get(key) for key in _MEDIA_KEYS)
    if not text:
        return MEDIA if has_media else None
    if "users" in message:
        return SYSTEM
    if len(text) >= 500:
        return None
    subject = _subject(text, name)
    is_about_the_sender = subject not in ("", "You") and text.endswith(".") and text[len(subject) + 1].islower()
    if message.get("share") and " sent " in text:  # the sender may go by a nickname
        subject = text.partition(" sent ")[0]
    for notices, words in zip(_NOTICES, (text, text[len(subject) + 1 :] if subject else ""), strict=True):
        if reason := next((why for why, notice in notices.items() if notice.fullmatch(words)), None):
            return reason
    if subject in (name, name.partition(" ")[0]) and _DEED.fullmatch(text[len(subject) + 1 :]):
        return SYSTEM
    # In any language: a sentence about the sender, or a short formula around an emoji.
    if has_media and (is_about_the_sender or (len(text) < 80 and _ATTACHMENT.fullmatch(text))):
        return MEDIA
    if len(text) < 70 and not text.islower() and _REACTED.fullmatch(text) and MESSAGE_WORD.search(text.casefold()):
        return REACTION
    return SYSTEM if is_about_the_sender and subject == name and " " in name else None


def _subject(text: str, name: str) -> str:
    """The way in which a text opens by naming its own sender, if it does. Instagram uses handles that no file gives."""
    word = text.partition(" ")[0]
    is_a_handle = re.fullmatch(r"[a-z_][a-z0-9._]+[a-z0-9_]", word) and (
        not word.isalpha() or word.startswith(name[:3].lower())
    )
    subjects = (name, name.partition(" ")[0], "You", word if is_a_handle else "")
    return next((each for each in subjects if each and text.startswith(each + " ")), "")
