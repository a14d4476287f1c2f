"""Checksums of what a run's settings don't spell out: a script's parts, imported code, and the files that it reads."""

import dis
import inspect
import sys
import sysconfig
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from fedkeys.importing import imported

_Seen = dict[int, tuple[int, Any]]
"""Each object's number, by its id. The object is held too, so that no later one gets that id."""

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib"))


def of_part(part: object) -> int:
    """Take the checksum of a script's function or object: its code, and every value that it can reach."""
    checksum = 0
    for piece in _pieces(part, {}):
        checksum = zlib.crc32(piece.encode(errors="replace"), checksum)
    return checksum


def of_import(setting: str, name: str) -> int:
    """Take the checksum of the files behind a `module:name`. A run's process reads them anew, unlike this one."""
    reached: _Seen = {}
    list(_pieces(imported(setting, name), reached))
    modules = {inspect.getmodule(each) for _, each in reached.values() if _is_own_code(each)}
    modules.add(sys.modules[name.partition(":")[0]])
    files = filter(None, (getattr(module, "__file__", None) for module in modules))
    return zlib.crc32(b"".join(Path(file).read_bytes() for file in sorted(files)))


def _pieces(value: Any, seen: _Seen) -> Iterator[str]:
    """Describe a value in a way that is the same in every process."""
    if value is None or type(value) in (bool, int, float, str, bytes):
        yield repr(value)
    elif isinstance(value, set | frozenset):
        yield repr(sorted(map(of_part, value)))
    elif id(value) in seen:
        yield f"object {seen[id(value)][0]} again"
    else:
        if not isinstance(value, tuple | CodeType):  # which Python shares as it pleases
            seen[id(value)] = (len(seen), value)
        contents = _contents(value)
        yield f"{type(value).__qualname__} of {len(contents)}"
        for each in contents:
            yield from _pieces(each, seen)


def _contents(value: Any) -> list[Any]:
    """List what a value is made of. A library's code counts by its name alone."""
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, CellType):
        with suppress(ValueError):  # a variable that has no value yet
            return [value.cell_contents]
    if isinstance(value, FunctionType):
        given = [value.__defaults__, value.__kwdefaults__, value.__closure__]
        if not _is_own_code(value):
            return [value.__qualname__, *given]
        used = [value.__globals__[name] for name in _globals_in(value.__code__) if name in value.__globals__]
        return [value.__code__, *given, *used]
    if isinstance(value, type | ModuleType):
        if not _is_own_code(value):
            return [value.__name__]
        members = [each for name, each in vars(value).items() if callable(each) or not name.startswith("__")]
        return [*getattr(value, "__bases__", ()), *members]
    for wrapped in ("__wrapped__", "fget", "__func__"):  # decorators, properties and methods
        if inspect.getattr_static(value, wrapped, None):
            return [getattr(value, wrapped), getattr(value, "__self__", None)]
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):  # a tensor's state names its place in memory
        return [value.detach().cpu().tolist()]
    with suppress(Exception):  # a lock or a file has no state to give
        state = value.__reduce_ex__(4)
        return [*state[:3], *(list(items or ()) for items in state[3:5])]
    return [getattr(value, "__name__", None)]


def _globals_in(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_in(constant)


def _is_own_code(value: object) -> bool:
    """Tell whether a function, a class or a module is neither installed nor fedkeys's."""
    if not isinstance(value, FunctionType | type | ModuleType):
        return False
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    package = name.partition(".")[0]
    if package == "fedkeys" or package in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package == "__main__" or not file.startswith(_LIBRARIES)
