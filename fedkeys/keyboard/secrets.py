"""Keep what looks like a password, a card number or a token out of everything that is learned or stored.

It needs no language: the names for a secret are looked for in all of them at once.
"""

import re
import unicodedata
from functools import lru_cache

from fedkeys.models.symbols import normalise
from fedkeys.models.words import EMOJI, WORD

# A * stands for any letters, and a _ for a space, a hyphen or nothing. Capitals and accents don't matter.
_PASSWORDS = """
*password* *passwd passcode* passphrase* pass_word pword pwd pw pws p/w psw pswd cvv cvc otp credentials log_in_details
api_key* secret_key* access_key* private_key* recovery_key* seed_phrase recovery_phrase pin_code* pin_kod* pin_number
*passwort* *kennwort* geheimzahl* zugangsdaten *wachtwoord* *lösenord* *passord* *adgangskode* kodeord* lykilorð*
*salasan* mot_de_passe mots_de_passe mdp digicode code_secret contraseña* contrasenya* senha senhas palavra_passe
parola_d'ordine hasło hasła hasłem haslo heslo hesla geslo gesla lozink* šifr* jelszó* jelszav* slaptažod* парол*
лозинк* κωδικός κωδικό συνθηματικ* sandi sandinya kata_laluan mật_khẩu كلمة_السر كلمة_المرور *باسورد* رمز_عبور
پسورد* گذرواژه* پاس_ورڈ *סיסמ* पासवर्ड* পাসওয়ার্ড* கடவுச்சொல்* *密码* *密碼* *パスワード* *暗証番号* *비밀번호*
"""
# These have other meanings too, so the rest of the line decides.
_CODES = """
pin pins pinul пин пін pass key token bearer login secret combo combination wi_fi wlan *code codes *kode* *koden kod
*kod kodu kodum kódja *koodi kood código codice codi codul код кода clave clau clé chave parola parolam* parole
رمز קוד कोड पिन
"""
_COPULAS = "is was ist est es é è er är on to je e este это adalah là"
_LINES_WATCHED = 3


def _plain(text: str) -> str:
    """Drop capitals and accents."""
    letters = unicodedata.normalize("NFKD", text.casefold().replace("’", "'").replace("ı", "i"))
    return re.sub("[\u0300-\u036f]", "", letters)


def _any_of(names: str) -> str:
    """Turn a list of names into a pattern that finds each as a whole word."""
    anywhere, at_start = ["(?!)"], ["(?!)"]
    for name in _plain(names).split():
        end = "" if name.endswith("*") else r"(?![^\W\d_])"
        patterns = anywhere if name.startswith("*") else at_start
        patterns.append(name.strip("*").replace("_", "[ _-]?") + end)
    return rf"(?:{'|'.join(anywhere)}|(?<![^\W\d_])(?:{'|'.join(at_start)}))"


_CODE = re.compile(_any_of(_CODES))
_PASSWORD = re.compile(_any_of(_PASSWORDS))
# After such a word: a colon, a second such word (wifi key), a long string, or a few words and "is" before the last.
_CODE_IS_GIVEN = re.compile(
    rf"(?: \w+){{0,3}}\s*[:=](?![()dp]\B|[()dp]$)|[ -]{_CODE.pattern}|\s+\S{{14}}"
    rf"|(?:,? [\w']+){{0,5}},?(?: {_any_of(_COPULAS)}|'s)(?: \S+)?\s*$"
)
_SHORT_NUMBER = re.compile(r"\d(?:[ .,-]?\d){2,}")
_LONG_NUMBER = re.compile(r"\d(?:[\s.,/_–—-]{0,3}\d){5,}")
_SHORT_MEASURE = re.compile(r"\d{1,4}(?:[:.]\d\d)?[^\W\d_]{1,3}|[^\W\d_]{1,2}\d{1,2}")
_SYMBOL_AMONG_LETTERS = re.compile(r"\w[*_|\\~<>{}!]+\w|\w[@#$%^&+=]|[$%^&+=]\w|://")
_PUNCTUATION = "\"'“”‘’()[].,!?:;…*"
_LONGEST_WORD = 24


class SecretFilter:
    """Cuts secrets out of one person's messages, in order, since a secret often follows the line that names it."""

    def __init__(self, *, keeps_numbers: bool = True) -> None:
        """Unless it `keeps_numbers`, it also cuts each number of three digits or more, without counting it as found."""
        self._keeps_numbers = keeps_numbers
        self._secret_is_next = False
        self._watched = 0
        """How many more lines are taken for the secret if they are very short or hold a number."""
        self.found = 0
        """How many lines so far held one."""

    def without_secrets(self, message: str) -> list[str]:
        """Give the pieces of a message that are left."""
        return [piece for line in normalise(message).splitlines() for piece in self._safe_pieces(line)]

    def _safe_pieces(self, line: str) -> list[str]:
        if not line.strip():
            return []
        line = "\0" if self._is_announced(line) else line
        line = re.sub(r"\S+", lambda chunk: "\0" if _looks_secret(chunk[0]) else chunk[0], line)
        if _LONG_NUMBER.search(line):
            line = re.sub(r"\d+", "\0", line)  # a card's date and code go with it
        self.found += "\0" in line
        if not self._keeps_numbers:
            line = _SHORT_NUMBER.sub("\0", line)
        return [piece.strip() for piece in line.split("\0") if WORD.search(piece) or EMOJI.search(piece)]

    def _is_announced(self, line: str) -> bool:
        """Whether this line or an earlier one names a secret, which may then stand anywhere and look like any word."""
        plain, has_number = _plain(line), bool(_SHORT_NUMBER.search(line))
        is_bare = has_number or len(line.split(maxsplit=2)) <= 2
        awaited = self._secret_is_next or (self._watched > 0 and is_bare)
        codes = list(_CODE.finditer(plain))
        has_password = bool(_PASSWORD.search(plain))
        has_code = any(has_number or _CODE_IS_GIVEN.match(plain, code.end()) for code in codes)
        self._secret_is_next = has_password or (has_code and plain.rstrip().endswith((":", "=")))
        self._watched = _LINES_WATCHED if has_password else max(self._watched - 1, bool(codes))
        return awaited or has_password or has_code


@lru_cache(maxsize=2**16)  # a corpus repeats its words
def _looks_secret(chunk: str) -> bool:
    core = chunk.strip(_PUNCTUATION)
    if not any(character.isalpha() for character in core) or _SHORT_MEASURE.fullmatch(core):
        return False
    if any(character.isdigit() for character in core):
        return len(core) >= 5
    if len(core) > _LONGEST_WORD and core.isascii():
        return True
    return len(re.findall(r"[a-z][A-Z]", core)) >= 2 or _SYMBOL_AMONG_LETTERS.search(core) is not None
