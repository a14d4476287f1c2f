"""The model's files in a run's folder, and the refusal of any stored file that is too new."""

from pathlib import Path

from fedkeys.errors import InputError, named

WEIGHTS = "model.safetensors"
KEYBOARD = "keyboard.onnx"
ADDED_WORDS = "added_words.json"
KEYBOARD_FORMAT = 1


def refuse_newer(what: Path | str, format: int, newest: int) -> None:
    if format > newest:
        raise InputError(f"{what} was made by a newer fedkeys, in format {format}. Upgrade to open it.")


def keyboard_file(run_or_onnx: Path) -> Path:
    if not run_or_onnx.exists():
        raise InputError(f"{run_or_onnx} doesn't exist. Name a run's folder or a {KEYBOARD}.")
    if run_or_onnx.is_dir() and not (run_or_onnx / KEYBOARD).exists():
        raise InputError(f"{run_or_onnx} holds no {KEYBOARD}. Is it a run's folder?")
    return run_or_onnx / KEYBOARD if run_or_onnx.is_dir() else run_or_onnx


def weights_in(run: Path) -> Path:
    """Find the weights that `--init` names, by a run's folder or either of its model files."""
    file = run.with_name(WEIGHTS) if run.suffix == ".onnx" else run if run.is_file() else run / WEIGHTS
    if not file.exists():
        raise InputError(f"{named('init')} takes a run's folder, and there is no {file}.")
    return file
