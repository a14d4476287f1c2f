"""Tell what somebody typed from what WhatsApp wrote in their name: by marks and shapes first, and by words last."""

import re
from collections import Counter

from fedkeys.corpora.exports.log import CALL, DELETED, FORWARDED, LOCATION, MEDIA, NO_TEXT, POLL, SYSTEM
from fedkeys.corpora.exports.whatsapp import phrases
from fedkeys.corpora.exports.whatsapp.stamps import MARKS

LTR, RTL = "\u200e", "\u200f"
_RIGHT_TO_LEFT = re.compile(r"[\u05d0-\u05ea\u0620-\u064a]")
PLAIN_NAME = str.maketrans("\xa0\u202f\u2011", "  -", MARKS)
_UNMARKED = str.maketrans("", "", MARKS)
_BLANK = f" \t\n\xa0\u202f{MARKS}"
_LONGEST_NOTICE = 300

_FILE = r"[^<>\n]{1,255}\.\w{1,8}"
# A file that was shared from another app may have no extension, or no name at all.
_IPHONE_FILE = re.compile(
    rf"<[^<>:：\n]{{1,40}}[:：]\s?({_FILE}|\d{{8}}[^<>\n]*|\.\w{{1,8}}|)\s?>|<(\d{{8}}-{_FILE}) [^<>\n]{{1,40}}>"
)
_ANDROID_FILE = re.compile(rf"(?:({_FILE}|[^<>\n]{{1,255}}\.|[^<>\s]{{1,255}})\s)?[(<（]([^()<>\n]{{2,40}})[)>）]")
_LABEL = re.compile(r"\[([^\[\]\d\n]{2,30})\](?:\s+|$)")
_OPENING_BRACKETS = re.compile(r"<[^<>\n]{2,60}>")
_WHATSAPPS_OWN_NAME = re.compile(r"[A-Z]{3}-\d{8}-WA\d{4}|\d{4}-\d\d-\d\d-[A-Z]+-\d+")
_DOCUMENT_TITLE = re.compile(r".*\.\w{2,5}(?: • .*)?|.* • \d+ \S+", re.DOTALL)
_UNMARKED_DOCUMENT = re.compile(r".*\.\w{2,5}(?: • \d+ \S+)? (\S+ \S+)")
_IN_BRACKETS = re.compile(r"<(?![a-z]+>|[a-z]+ [ -~]*>)(?![A-Za-z]+>)[^\d!-&(-,/:-@\[-`{-~\n]{2,60}>")
_PLACE = re.compile(
    r"(?:[^\n]{1,200}\n){0,2}[^\n:：]{1,40}[:：] ?https?://"
    r"(?:maps\.google\.com/(?:maps)?\?q=-?[\d.]+(?:,|%2C)-?[\d.]+|foursquare\.com/v/)\S*"
)
_OPTION = re.compile(r"([^\n:：a-z]{2,20})[:：] ?.*[(（][^()\n]{0,20}\d[^()\n]{0,20}[)）]")
_DELETED_BY_ADMIN = re.compile(r"this message was deleted by (?:an? )?admin|you deleted this message as admin")
_CALL = re.compile(
    r"(?:missed |silenced )?(?:voice|video|group) call[,.] (?:\d+ (?:sec|min|hr)|no answer|tap to|answered on|focus).*"
    r"|\[(?:voice |video )?call\]"
)


class Notices:
    """Tells typed text from notices, by what one export shows of its own language and phone."""

    def __init__(self, text: str, bodies: list[str], *, iphone: bool) -> None:
        self.attachments: set[str] = set()
        self._iphone = iphone
        # An iPhone opens its own words with its language's mark, as the notice of encryption at the top shows. But
        # right-to-left keyboards can put that mark before typed text too, and then it proves nothing.
        is_rtl = bodies[:1] and bodies[0].startswith(RTL) and any(map(_RIGHT_TO_LEFT.match, bodies))
        self._marks = (LTR, RTL) if is_rtl else (LTR,)
        self.marked = iphone and any(mark in text for mark in self._marks)
        self._english = phrases.ENGLISH.search(text) is not None
        self._repeats = Counter(() if self._english else (body for body in bodies if len(body) < 60))
        own_files = (_ANDROID_FILE.match(body.translate(_UNMARKED)) for body in bodies if "-WA" in body[:20])
        self._attached = phrases.ATTACHED | {found[2].lower() for found in own_files if found}
        # The newer layout has brackets and no marks. What opens several of its messages in <> is a placeholder.
        bare = bodies if iphone and not self.marked else []
        openings = Counter(found[0] for body in bare if (found := _OPENING_BRACKETS.match(body)))
        self._placeholders = {opening for opening, count in openings.items() if count > 1 and " " in opening}
        labels = (found for body in bare if (found := _LABEL.match(body)))
        self._forwarded = phrases.FORWARDED | {
            found[1].lower() for found in labels if self._after_placeholder(found.string[found.end() :]) is not None
        }

    def typed(self, body: str, *, line_is_marked: bool) -> tuple[str, str]:
        """Return the part of an entry that was typed, and if there is none, why."""
        body = self._without_edit_mark(body.rstrip(_BLANK))
        bare = (body if body.isascii() else body.translate(_UNMARKED)).strip()
        if (label := _LABEL.match(bare)) and label[1].lower() in self._forwarded:
            self._caption(bare[label.end() :])  # a forwarded file is an attachment too
            return "", FORWARDED
        if reason := self._whole_notice(bare):
            return "", reason
        if (caption := self._caption(bare)) is not None:
            return caption.strip(), MEDIA
        if self._iphone and body.lstrip(" ").startswith(self._marks) and not bare.startswith("@"):
            return "", MEDIA if line_is_marked else SYSTEM
        if self._iphone and (last := max(body.rfind(" " + mark) for mark in self._marks)) > 0:
            caption, notice = (part.translate(_UNMARKED).strip() for part in (body[:last], body[last:]))
            follows_a_file = (line_is_marked or " • " in caption) and notice[:1].isalpha()
            if follows_a_file or phrases.folded(notice) in phrases.PHRASES:
                return "" if _DOCUMENT_TITLE.fullmatch(caption[:_LONGEST_NOTICE]) else caption, MEDIA
        return bare, NO_TEXT

    def _without_edit_mark(self, body: str) -> str:
        if not body.endswith(">") or (start := body.rfind("<")) < 1:
            return body
        before, mark = body[:start], body[start:].translate(_UNMARKED)
        if not before.strip(_BLANK) or _IPHONE_FILE.fullmatch(mark) or _WHATSAPPS_OWN_NAME.match(before):
            return body
        is_mark = before.endswith(self._marks) or (before[-1] in _BLANK and self._is_placeholder(mark))
        return before.rstrip(_BLANK) if is_mark else body

    def _is_placeholder(self, text: str) -> bool:
        """In English all the phrases are known, so other words in angle brackets were typed."""
        is_listed = text in self._placeholders or phrases.folded(text[1:-1]) in phrases.PHRASES
        if is_listed or phrases.KNOWN_IN_BRACKETS.fullmatch(text):
            return True
        return not self._english and _IN_BRACKETS.fullmatch(text) is not None

    def _whole_notice(self, text: str) -> str | None:
        if "\n" in text and (_is_poll(text) or phrases.EVENT.match(text)):
            return POLL
        if len(text) > _LONGEST_NOTICE:
            return None
        if "://" in text and _PLACE.fullmatch(text):
            return LOCATION
        if text == "null" and not self._iphone:  # what Android writes for a call, or a picture to be viewed once
            return MEDIA
        words = phrases.folded(text)
        if reason := phrases.PHRASES.get(words):
            return reason
        if _CALL.fullmatch(words):
            return CALL
        if phrases.ENCRYPTION.match(words):
            return SYSTEM
        document = self._iphone and not self.marked and _UNMARKED_DOCUMENT.fullmatch(words)
        if document and phrases.PHRASES.get(document[1]) == MEDIA:
            return MEDIA
        if self.marked or text[:1].islower() or "?" in text:
            return None
        # A deletion by an admin ends in the admin's name, so it needn't repeat.
        by_admin = len(text) < 100 and phrases.ADMIN_WORD.search(words)
        if self._english or "deleted" in words:
            return DELETED if _DELETED_BY_ADMIN.match(words) else None
        has_the_words = (by_admin or self._repeats[text] > 1) and phrases.MESSAGE_WORD.search(words)
        return DELETED if has_the_words and phrases.DELETED_WORD.search(words) else None

    def _after_placeholder(self, text: str) -> str | None:
        """The caption after a placeholder that opens a text, or None if none does. Android gives it a new line."""
        found = _OPENING_BRACKETS.match(text)
        if not found or not self._is_placeholder(found[0]):
            return None
        beside, _, below = text[found.end() :].partition("\n")
        if beside.strip() and not (self._iphone or phrases.KNOWN_IN_BRACKETS.fullmatch(found[0])):
            return None
        # Beside a document or a contact stands its name, with or without an extension.
        return below if re.search("(?i)do[ck]ument|[ck]onta[ck]t", found[0]) else f"{beside}\n{below}"

    def _caption(self, text: str) -> str | None:
        """What was typed beside an attachment, or None if there is no attachment."""
        first, _, rest = text.partition("\n")
        may_be_a_placeholder = first.startswith("<") and not _IPHONE_FILE.match(first)
        if may_be_a_placeholder and (caption := self._after_placeholder(text)) is not None:
            return caption
        if self._iphone and "<" in text and (found := _IPHONE_FILE.search(text)):
            name, before = (found[1] or found[2] or "").strip(), text[: found.start()].strip()
            if self.marked or name[:1].isdigit() or not before:
                self.attachments.add(name)
                stem = name.rpartition(".")[0]
                is_title = _DOCUMENT_TITLE.fullmatch(before[:_LONGEST_NOTICE]) or stem.endswith(before)
                return ("" if is_title else before) + text[found.end() :]
        found = _ANDROID_FILE.fullmatch(first.rstrip()) if first.rstrip().endswith((")", ">", "）")) else None
        if found and (_WHATSAPPS_OWN_NAME.match(first) or found[2].lower() in self._attached):
            self.attachments.add(name := found[1] or "")
            title, _, caption = rest.partition("\n")  # a document's name is written again
            is_title = name.startswith("DOC-") and _DOCUMENT_TITLE.fullmatch(title[:_LONGEST_NOTICE])
            return caption if is_title or title in (name, name.rpartition(".")[0]) else rest
        return None


def unmarked_events(senders: list[str | None], bodies: list[str]) -> set[int]:
    """Find the system lines of an iPhone's export that lost its marks: they bear a member's or the group's name."""
    texts = [body.translate(PLAIN_NAME).strip()[:_LONGEST_NOTICE] for body in bodies]
    events = {at for at, sender in enumerate(senders) if sender and _is_an_event(sender, texts[at])}
    # The notice of encryption comes from the group, which writes only notices, or else from the one other person.
    if senders[0] and phrases.ENCRYPTION.match(phrases.folded(texts[0])):
        members = {sender for sender in senders if sender} - {senders[0]}
        subjects = tuple(f"{name} " for name in (*members, *phrases.YOU))
        own = [at for at, sender in enumerate(senders) if sender == senders[0]][1:]
        of_a_group = [at for at in own if not texts[at][:1].islower() and phrases.GROUP_WORD.search(texts[at])]
        like_notices = {at for at in own if at in events or texts[at].startswith(subjects)}.union(of_a_group)
        if (len(members) > 1 or of_a_group) and len(like_notices) > len(own) / 2:
            events.update(own)
    return events


def _is_an_event(sender: str, text: str) -> bool:
    if phrases.SETTING.fullmatch(text):
        return True
    if text.startswith(sender + " "):
        clause = text[len(sender) + 1 :]
        is_of_the_group = clause[:1].islower() and phrases.GROUP_WORD.search(clause) and "?" not in clause
        # Nobody types the tilde that marks a stranger's name, or their own number before a verb.
        is_a_stranger = sender[0] == "~" or (sender[0] == "+" and not clause.startswith("is "))
        if is_a_stranger or is_of_the_group or phrases.JOINED_OR_LEFT.match(clause):
            return True
        return re.fullmatch(r"(?:added|removed) [A-Z~+].{0,60}", clause) is not None
    ending = r"(?: hinzugefügt| entfernt| toegevoegd| and [A-Z~+].*)?\.?"
    added = rf"[^a-z\s].{{0,40}} {phrases.ADDED} {re.escape(sender)}{ending}"
    return sender in text and re.fullmatch(added, text) is not None


def _is_poll(text: str) -> bool:
    """A heading in capitals, a question, and options that share a label and end in their counts of votes."""
    heading, *lines = text.split("\n")
    label, colon, _ = heading.replace("：", ":").partition(":")
    if not colon or label != label.upper():
        return False
    options = [found[1] for line in lines if len(line) < _LONGEST_NOTICE and (found := _OPTION.fullmatch(line.strip()))]
    return len(set(options)) == 1 and (len(options) > 1 or label == "POLL")
