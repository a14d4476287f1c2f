"""Discord's and Slack's channels."""

import html
import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

from fedkeys.corpora.exports.json_text import objects, string
from fedkeys.corpora.exports.log import BOT, CALL, MEDIA, SYSTEM, Log
from fedkeys.corpora.exports.table import Columns, Row, plain_name, set_times
from fedkeys.corpora.exports.times import instant

DISCORD, SLACK, SLACK_USERS = "Discord", "Slack", "Slack's list of users"
Record = dict[str, Any]

# Both apps keep adding kinds of notice, so these list the kinds that people type. Discord's API numbers them.
_DISCORD_TYPED = ("", "default", "reply", "0", "19")
_SLACK_TYPED = ("", "thread_broadcast", "reply_broadcast", "me_message", "file_share")
# An emoji or a command holds its name. A mention or a time holds only a number.
_DISCORD_MARKUP = re.compile(r"<a?(:\w+:)\d+>|<(/[\w -]+):\d+>| ?<(?:@!?(\d+)|[@#]&?\d+|t:-?\d+(?::\w)?|id:\w+)>")
DISCORD_HEADER = "AuthorID,Author,Date,Content,Attachments"
DISCORD_BANNER = re.compile(r"\s*={20,}\s*Guild: ")
_DISCORD_HEADING = re.compile(r"(?<=\n)\[([^\[\]\n]{0,30}\d[:.]\d\d[^\[\]\n]{0,12})\] (.{1,80}?)(?: \(pinned\))? *\n")
_DISCORD_EXTRAS = re.compile(
    r"\n\n?(?:\{(?:Attachments|Embed|Stickers|Reactions|Components|Forwarded Message)\}|={62})"
)
# As text, a notice has lost its type, but the exporter words it in English whatever the locale.
_DISCORD_NOTICE = re.compile(
    r"(?:Pinned a message|Started a (?:thread|call(?: that lasted .+)?)|Joined the server|Left the group"
    r"|(?:Added|Removed) (?:a recipient|.+ (?:to|from) the group)|Changed the channel (?:icon|name))\."
    r"|Changed the channel name: .+"
)
_SLACK_MARKUP = re.compile(r"<([@#!]|(?=\w+:))([^<>|]*)(?:\|[@#]?([^<>]*))?>|&(?:amp|lt|gt);")
_SLACK_UPLOAD = re.compile(r"<@[^<>]+> (?:uploaded|shared) a file: <")
_SLACK_USER_ID = re.compile(r"[UW][A-Z0-9]+")


def read_channel(value: Any, columns: Columns) -> Log | None:
    """Read a channel of either app, or Slack's users.json. Return None for any other JSON."""
    records = objects(value.get("messages") if isinstance(value, dict) else value)
    top, is_exported = records[:20], isinstance(value, dict) and {"guild", "channel"} <= value.keys()
    if is_exported or any(map(_is_discords, top)):
        return _read_discord(records)
    if any(map(_is_slacks, top)):
        return _read_slack(records)
    if top and all(_SLACK_USER_ID.fullmatch(string(each.get("id"))) and not columns.fit(list(each)) for each in top):
        return Log(SLACK_USERS, accounts={string(each.get("id")): _name(each) for each in records if _name(each)})
    return None


def read_discord_text(text: str) -> Log:
    """Read the text that DiscordChatExporter writes: a banner, and then each message below its time and its author."""
    parts = _DISCORD_HEADING.split(text)
    contents = (_DISCORD_EXTRAS.split("\n" + body)[0].strip() for body in parts[3::3])
    return read_discord_rows(zip(parts[2::3], parts[2::3], parts[1::3], contents, strict=True))


def read_discord_rows(rows: Iterable[Row]) -> Log:
    """Read rows that begin as those of DiscordChatExporter's CSV do."""
    records = []
    for account, name, stamp, content, *_ in rows:
        kind = "Notice" if _DISCORD_NOTICE.fullmatch(content) else "Default"
        records.append({"type": kind, "timestamp": stamp, "author": {"id": account, "name": name}, "content": content})
    return _read_discord(records)


def resolve_slack_ids(logs: list[Log]) -> None:
    """Give Slack's senders their names, and turn its markup back into what was typed. The names are in other files."""
    names = {user: name for log in logs if log.format in (SLACK, SLACK_USERS) for user, name in log.accounts.items()}

    def typed(markup: re.Match[str]) -> str:
        sign, target, label = markup.groups()
        if target is None:
            return html.unescape(markup[0])
        return sign.replace("!", "@") + (label or names.get(target, target)).replace("&amp;", "&")

    for log in logs:
        if log.format == SLACK:
            log.accounts = {user: names[user] for user in log.people() if user in names}
            for message in log.messages:
                message.text = _SLACK_MARKUP.sub(typed, message.text)


def _is_discords(record: Record) -> bool:
    author = record.get("author")
    return isinstance(author, dict) and ("isBot" in author or "channel_id" in record or record.get("type") == "Default")


def _is_slacks(record: Record) -> bool:
    has_a_sender = "user" in record or "subtype" in record
    return record.get("type") == "message" and {"ts", "text"} <= record.keys() and has_a_sender


def _read_discord(records: list[Record]) -> Log:
    log, stamps = Log(DISCORD), []
    for record in records:
        [author] = objects([record.get("author")]) or [{}]
        account = string(author.get("id")) or _name(author)
        log.accounts[account] = _name(author)
        for file in objects(record.get("attachments")):
            log.attachments.add(PurePosixPath(string(file.get("url")).replace("\\", "/")).name)
        why_not = BOT if author.get("isBot") or author.get("bot") else _discord_notice(record)
        if log.add(account, _discord_text(record), why_not=why_not):
            stamps.append(string(record.get("timestamp")))
    set_times(log, stamps)
    return log


def _read_slack(records: list[Record]) -> Log:
    log = Log(SLACK)
    for record in records:
        user, name = string(record.get("user")), _name(record.get("user_profile"))
        log.add(user, string(record.get("text")), instant(record.get("ts")), _slack_notice(record))
        if name:
            log.accounts[user] = name
    return log


def _discord_text(record: Record) -> str:
    names = {string(user.get("id")): _name(user) for user in objects(record.get("mentions"))}

    def typed(markup: re.Match[str]) -> str:
        emoji, command, user = markup.groups()
        if user in names:
            return markup[0].partition("<")[0] + f"@{names[user]}"
        return emoji or command or ""

    return _DISCORD_MARKUP.sub(typed, string(record.get("content")))


def _discord_notice(record: Record) -> str | None:
    if (kind := plain_name(string(record.get("type")))) not in _DISCORD_TYPED:
        return CALL if kind in ("call", "3") else SYSTEM
    return MEDIA if not record.get("content") and (record.get("attachments") or record.get("stickers")) else None


def _slack_notice(record: Record) -> str | None:
    if record.get("bot_id") or record.get("subtype") == "bot_message" or record.get("user") == "USLACKBOT":
        return BOT
    if string(record.get("subtype")) not in _SLACK_TYPED or not {"user", "text"} <= record.keys():
        return SYSTEM
    text = string(record["text"])
    return MEDIA if _SLACK_UPLOAD.match(text) or (not text and record.get("files")) else None


def _name(user: Any) -> str:
    """The account's own name, which unlike a nickname is the same in every channel."""
    keys = ("name", "username", "real_name", "display_name")
    return next((string(each[key]) for each in objects([user]) for key in keys if each.get(key)), "")
