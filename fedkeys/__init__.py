"""A federated keyboard. The names in `__init__.pyi` are the public ones, and the modules beneath are not.

They load on first use, so that the command line starts at once.
"""

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version("fedkeys")
    return _load(name)
