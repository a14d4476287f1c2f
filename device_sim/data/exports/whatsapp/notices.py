"""Tell what somebody typed from what WhatsApp wrote in their name: by marks and shapes first, and by words last."""

import re
from collections import Counter

from fedkeys.device_sim.data.exports.log import CALL, DELETED, LOCATION, MEDIA, NO_TEXT, POLL, SYSTEM
from fedkeys.device_sim.data.exports.whatsapp import phrases
from fedkeys.device_sim.data.exports.whatsapp.stamps import MARKS

LTR, RTL = "\u200e", "\u200f"
_RIGHT_TO_LEFT = re.compile(r"[\u05d0-\u05ea\u0620-\u064a]")
_UNMARKED = str.maketrans("", "", MARKS)
_BLANK = f" \t\n\xa0\u202f{MARKS}"
_LONGEST_NOTICE = 300

_FILE = r"[^<>\n]{1,255}\.\w{1,8}"
_IPHONE_FILE = re.compile(rf"<[^<>:：\n]{{1,40}}[:：]\s?({_FILE})\s?>|<(\d{{8}}-{_FILE}) [^<>\n]{{1,40}}>")
_ANDROID_FILE = re.compile(rf"({_FILE})\s[(<（]([^()<>\n]{{2,40}})[)>）]")
_WHATSAPPS_OWN_NAME = re.compile(r"[A-Z]{3}-\d{8}-WA\d{4}|\d{4}-\d\d-\d\d-[A-Z]+-\d+")
_DOCUMENT_TITLE = re.compile(r".*\.\w{2,5}(?: • .*)?|.* • \d+ \S+", re.DOTALL)
_IN_BRACKETS = re.compile(r"<(?![a-z]+>|[a-z]+ [ -~]*>)(?![A-Za-z]+>)[^\d!-&(-,/:-@\[-`{-~\n]{2,60}>")
_PLACE = re.compile(
    r"(?:[^\n]{1,200}\n){0,2}[^\n:：]{1,40}[:：] ?https?://"
    r"(?:maps\.google\.com/(?:maps)?\?q=-?[\d.]+(?:,|%2C)-?[\d.]+|foursquare\.com/v/)\S*"
)
_OPTION = re.compile(r"([^\n:：a-z]{2,20})[:：] ?.*[(（][^()\n]{0,20}\d[^()\n]{0,20}[)）]")
_CALL = re.compile(r"(?:missed )?(?:voice|video|group) call[,.] (?:\d+ (?:sec|min|hr)|no answer|tap to call back).*")


class Notices:
    """What one export shows of its own language and phone is evidence about each of its entries."""

    def __init__(self, text: str, bodies: list[str], *, iphone: bool) -> None:
        self.attachments: set[str] = set()
        self._iphone = iphone
        # An iPhone opens its own words with its language's mark, as the notice of encryption at the top shows. But
        # right-to-left keyboards can put that mark before typed text too, and then it proves nothing.
        is_rtl = bodies[:1] and bodies[0].startswith(RTL) and any(map(_RIGHT_TO_LEFT.match, bodies))
        self._marks = (LTR, RTL) if is_rtl else (LTR,)
        self._marked = iphone and any(mark in text for mark in self._marks)
        self._english = phrases.ENGLISH.search(text) is not None
        self._repeats = Counter(() if self._english else (body for body in bodies if len(body) < 60))
        own_files = (_ANDROID_FILE.match(body.translate(_UNMARKED)) for body in bodies if "-WA" in body[:20])
        self._attached = phrases.ATTACHED | {found[2].lower() for found in own_files if found}

    def typed(self, body: str, *, line_is_marked: bool) -> tuple[str, str]:
        """The part that was typed, and if there is none, why."""
        body = self._without_edit_mark(body.rstrip(_BLANK))
        bare = body if body.isascii() else body.translate(_UNMARKED).strip()
        if reason := self._whole_notice(bare):
            return "", reason
        if (caption := self._caption(bare)) is not None:
            return caption.strip(), MEDIA
        if self._iphone and body.lstrip(" ").startswith(self._marks) and not bare.startswith("@"):
            return "", MEDIA if line_is_marked else SYSTEM
        if self._iphone and (last := max(body.rfind(" " + mark) for mark in self._marks)) > 0:
            caption, notice = (part.translate(_UNMARKED).strip() for part in (body[:last], body[last:]))
            if ((line_is_marked or " • " in caption) and notice[:1].isalpha()) or phrases.folded(
                notice
            ) in phrases.PHRASES:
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
        if phrases.KNOWN_IN_BRACKETS.fullmatch(text):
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
        is_a_formula = self._repeats[text] > 1 and not self._marked and not text[:1].islower() and "?" not in text
        return (
            DELETED
            if is_a_formula and phrases.MESSAGE_WORD.search(words) and phrases.DELETED_WORD.search(words)
            else None
        )

    def _caption(self, text: str) -> str | None:
        """What was typed beside an attachment, or None if there is no attachment."""
        first, _, rest = text.partition("\n")
        if first.startswith("<") and self._is_placeholder(first.rstrip()):
            return rest
        if self._iphone and "<" in text and (found := _IPHONE_FILE.search(text)):
            name, before = (found[1] or found[2]).strip(), text[: found.start()].strip()
            if self._marked or name[0].isdigit() or not before:
                self.attachments.add(name)
                is_title = _DOCUMENT_TITLE.fullmatch(before[:_LONGEST_NOTICE]) or name.rpartition(".")[0].endswith(
                    before
                )
                return ("" if is_title else before) + text[found.end() :]
        found = _ANDROID_FILE.fullmatch(first.rstrip()) if first.rstrip().endswith((")", ">", "）")) else None
        if found and (_WHATSAPPS_OWN_NAME.match(first) or found[2].lower() in self._attached):
            self.attachments.add(found[1])
            title, _, caption = rest.partition("\n")  # a document's name is written again
            is_title = found[1].startswith("DOC-") and _DOCUMENT_TITLE.fullmatch(title[:_LONGEST_NOTICE])
            return caption if is_title or title in (found[1], found[1].rpartition(".")[0]) else rest
        return None


def _is_poll(text: str) -> bool:
    """A heading in capitals, a question, and options that share a label and end in their counts of votes."""
    heading, *lines = text.split("\n")
    label, colon, _ = heading.replace("：", ":").partition(":")
    if not colon or label != label.upper():
        return False
    options = [found[1] for line in lines if len(line) < _LONGEST_NOTICE and (found := _OPTION.fullmatch(line.strip()))]
    return len(set(options)) == 1 and (len(options) > 1 or label == "POLL")
