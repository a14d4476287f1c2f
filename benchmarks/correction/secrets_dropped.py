"""How much of the built-in chat's held-out text a profile's secret filter takes out.

python benchmarks/correction/secrets_dropped.py
"""

from fedkeys.corpora.corpora import load_corpus
from fedkeys.corpora.text import Population
from fedkeys.keyboard.secrets import SecretFilter
from fedkeys.models.words import WORD


def main() -> None:
    people = [owner.held_out for owner in Population.of(load_corpus("chat")).owners]
    words = kept = lines = found = 0
    for messages in people:
        secrets = SecretFilter(keeps_numbers=False)
        for message in map(bytes.decode, messages):
            lines += len(message.splitlines())
            words += len(WORD.findall(message))
            kept += len(WORD.findall(" ".join(secrets.without_secrets(message))))
        found += secrets.found
    print(f"{1 - kept / words:.2%} of {words:,} words are dropped, from {found / lines:.2%} of the lines.")


if __name__ == "__main__":
    main()
