"""What every reader returns."""

from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from fedkeys.errors import InputError


@dataclass(frozen=True)
class Corpus:
    people: dict[str, list[str]]
    """Each person's messages, oldest first."""
    min_chars: int = 0
    """People who typed less get no phone."""
    max_chars: int | None = None
    """A phone holds at most this much, so that a few prolific people don't own the model."""
    skipped: dict[str, int] = field(default_factory=dict)
    """How many rows were left out, by reason."""
    formats: dict[str, int] = field(default_factory=dict)
    """How many files were read, by format."""
    ignored: dict[str, str] = field(default_factory=dict)
    """Files that weren't, and why."""
    notes: list[str] = field(default_factory=list)
    """What had to be worked out, such as columns and code pages. Like `ignored`, it may hold people's names."""
    secrets: int = 0
    """How many messages lost a secret."""
    unfiltered: dict[str, list[str]] = field(default_factory=dict, repr=False)
    """`people` with the secrets left in, for a run's fingerprint alone."""
    files_crc32: int | None = None
    """Of people's own files, and the options that they were read with."""
    is_verbatim: bool = True
    """Whether there was nothing to interpret: no app's export, and no encoding to guess."""


def package_folder(package: str) -> Path:
    """Find an installed data package. It isn't imported: only its files are needed."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise InputError(f"This corpus needs the package {package}. Install fedkeys again, with its dependencies.")
    return Path(spec.origin).parent
