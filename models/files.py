"""The model's files in a run's folder."""

from pathlib import Path

from fedkeys.models.errors import InputError

WEIGHTS = "model.safetensors"
KEYBOARD = "keyboard.onnx"


def keyboard_file(run_or_onnx: Path) -> Path:
    if not run_or_onnx.exists():
        raise InputError(f"{run_or_onnx} doesn't exist. Name a run's folder or a {KEYBOARD}.")
    if run_or_onnx.is_dir() and not (run_or_onnx / KEYBOARD).exists():
        raise InputError(f"{run_or_onnx} holds no {KEYBOARD}. Is it a run's folder?")
    return run_or_onnx / KEYBOARD if run_or_onnx.is_dir() else run_or_onnx
