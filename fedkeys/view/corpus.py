"""`fedkeys corpus` on the screen. Plain prints, since a name may look like markup."""

from collections import defaultdict
from typing import Any

from fedkeys.corpora.corpora import Corpus
from fedkeys.corpora.text import Population
from fedkeys.view.formats import printable

_EVERYONE_UP_TO, _TOP_PEOPLE = 100, 15
_FILES_SHOWN, _REASONS_SHOWN = 3, 10


def corpus_report(corpus: Corpus) -> dict[str, Any]:
    """Summarise a corpus, as `fedkeys corpus --json` prints it."""
    return {
        "format": 1,
        "people": {who: {"messages": len(said), "chars": sum(map(len, said))} for who, said in corpus.people.items()},
        "phones": len(Population.of(corpus).owners),
        "file_formats": corpus.formats,
        "skipped": corpus.skipped,
        "secrets": corpus.secrets,
        "ignored_files": corpus.ignored,
        "notes": corpus.notes,
    }


def show_corpus(corpus: Corpus) -> None:
    """Print the formats, the notes, the people and what was skipped."""
    report = corpus_report(corpus)
    people = sorted(report["people"].items(), key=lambda entry: -entry[1]["chars"])
    shown = people if len(people) <= _EVERYONE_UP_TO else people[:_TOP_PEOPLE]
    formats = (name if files == 1 else f"{name} ({files:,} files)" for name, files in corpus.formats.items())
    print(f"Format: {', '.join(formats)}.")
    for note in corpus.notes:
        print(printable(note))
    count = "1 person" if len(people) == 1 else f"{len(people):,} people"
    have = "has" if report["phones"] == 1 else "have"
    print(f"{count}, of whom {report['phones']:,} {have} enough text for a phone.")
    print(f"{'messages':>10}{'characters':>12}  person")
    for who, counts in shown:
        print(f"{counts['messages']:>10,}{counts['chars']:>12,}  {printable(who)}")
    if len(shown) < len(people):
        print(f"And {len(people) - len(shown):,} who typed less. --json lists everyone.")
    if report["phones"] < len(people):
        print("A phone takes two messages" + (f" and {corpus.min_chars:,} characters." if corpus.min_chars else "."))
    for reason, rows in corpus.skipped.items():
        print(f"Skipped {rows:,}: {reason}.")
    if corpus.secrets:
        print(f"Took what looks like a password or another secret out of {corpus.secrets:,} of the messages.")
    _show_ignored(corpus.ignored)


def _show_ignored(ignored: dict[str, str]) -> None:
    by_reason = defaultdict(list)
    for file, why in ignored.items():
        by_reason[why].append(file)
    for why, files in list(by_reason.items())[:_REASONS_SHOWN]:
        more = f" and {len(files) - _FILES_SHOWN:,} more" if len(files) > _FILES_SHOWN else ""
        print(printable(f"Passed over {', '.join(files[:_FILES_SHOWN])}{more}: {why}"))
    if len(by_reason) > _REASONS_SHOWN:
        print(f"{len(ignored):,} files were passed over in all. --json lists them.")
