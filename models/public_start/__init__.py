"""The public start: the standard network, trained on generated chat alone. README.md here is its model card."""

import atexit
import shutil
import tempfile
from enum import StrEnum
from pathlib import Path

from fedkeys.models.files import KEYBOARD, WEIGHTS, weights_in

PUBLIC_WEIGHTS = Path(__file__).with_name(WEIGHTS)
LANGUAGE = "en"


class Start(StrEnum):
    """What `--init` takes in place of a run's folder. Unlike its plain name, a member never means a folder."""

    PUBLIC = "public"
    NONE = "none"


def named_start(name: object) -> Start | None:
    """Give the start that a person means by this name, unless it is the name of a run's folder or of a file."""
    if isinstance(name, Start):
        return name
    if name not in tuple(Start) or _is_a_model(Path(str(name))):
        return None
    return Start(str(name))


def _is_a_model(path: Path) -> bool:
    return path.is_file() or (path / WEIGHTS).exists() or (path / KEYBOARD).exists()


def is_trained(init: Start | Path | str | None) -> bool:
    """Tell whether `--init` names a model."""
    return init is not None and init is not Start.NONE


def starting_weights(init: Start | Path | str | None) -> Path | None:
    """Find the file of the weights that a run starts from. There is none if it starts from nothing."""
    if init is None or init is Start.NONE:
        return None
    return PUBLIC_WEIGHTS if init is Start.PUBLIC else weights_in(Path(init))


def public_run() -> Path:
    """Lay the public start out as a run's folder, which lasts until the program ends."""
    from fedkeys.models.export import export_onnx  # slow to import
    from fedkeys.models.weights import load_weights

    folder = Path(tempfile.mkdtemp(prefix="fedkeys-public-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    shutil.copyfile(PUBLIC_WEIGHTS, folder / WEIGHTS)
    (folder / KEYBOARD).write_bytes(export_onnx(load_weights(PUBLIC_WEIGHTS)))
    (folder / "config.toml").write_text(f'language = "{LANGUAGE}"\n')
    return folder
