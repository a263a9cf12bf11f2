"""A digest of everything that a result depends on, users' functions included.

A pickle will not do: it names most functions instead of describing them, so an edited function
would pass for the old one.
"""

import copyreg
import dis
import hashlib
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import xarray as xr

_PACKAGE = Path(__file__).parents[2]
_LIBRARIES = (
    str(_PACKAGE),
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
)


def fingerprint(value: Any) -> str:
    """A hexadecimal digest, equal in every process. Raises TypeError for an opaque object."""
    return _digest(value, {}).hex()


@cache
def package_fingerprint() -> str:
    """A digest of the package's source, which can change while its version does not."""
    return fingerprint([file.read_bytes() for file in sorted(_PACKAGE.rglob("*.py"))])


def _digest(value: Any, seen: dict[int, tuple[Any, bytes]]) -> bytes:
    """`seen` ends cycles. It holds each object as well, so that no id is used twice."""
    digest = hashlib.sha256(type(value).__name__.encode())
    if type(value) is bytes:
        digest.update(value)
    elif value is None or value is ... or type(value) in (bool, int, float, complex, str):
        digest.update(ascii(value).encode())
    elif id(value) in seen:
        return seen[id(value)][1]
    else:
        seen[id(value)] = value, str(len(seen)).encode()
        parts = [_digest(part, seen) for part in _parts(value)]
        digest.update(b"".join(sorted(parts) if isinstance(value, set | frozenset) else parts))
        seen[id(value)] = value, digest.digest()
    return digest.digest()


def _parts(value: Any) -> list[Any]:
    """What the value is made of."""
    match value:
        case _ if type(value) in (list, tuple, set, frozenset):
            return list(value)
        case _ if type(value) is dict:
            return sorted(value.items(), key=lambda item: repr(item[0]))
        case np.ndarray() if type(value) is np.ndarray and not value.dtype.hasobject:
            return [str(value.dtype), value.shape, value.tobytes()]
        case xr.Dataset() | xr.DataArray():
            return [value.to_dict(data="array")]
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        case FunctionType():
            return _function_parts(value)
        case ModuleType():
            return [_library(value.__name__) or _members(value)]
        case type():
            library = _library(value.__module__)
            return [value.__qualname__, library or (value.__bases__, _members(value))]
        case property():
            return [value.fget]
        case cached_property():
            return [value.func]
        case _ if inspect.ismethod(value):
            return [value.__func__, value.__self__]
        case _ if inspect.ismemberdescriptor(value):
            return [value.__name__]
        case _ if hasattr(value, "__wrapped__") and _library(type(value).__module__):
            return [type(value), value.__wrapped__]  # compiled, cached or vectorized
    return [type(value), _pickled_parts(value)]


def _function_parts(function: FunctionType) -> list[Any]:
    closure = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            closure.append(cell.cell_contents)
    if library := _library(function.__globals__.get("__name__", "")):
        return [library, function.__qualname__, closure]
    used = {}
    for instruction in _instructions(function.__code__):
        name = instruction.argval
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in function.__globals__:
            used[name] = function.__globals__[name]
        elif instruction.opname == "IMPORT_NAME":
            for module in name, f"{function.__globals__.get('__package__')}.{name}".rstrip("."):
                with suppress(ImportError, ValueError):  # absolute, or else relative
                    used[f"import {module}"] = import_module(module)
    defaults = function.__defaults__, function.__kwdefaults__
    return [function.__code__, defaults, closure, used, vars(function)]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _members(owner: type | ModuleType) -> dict[str, Any]:
    return {
        name: member
        for name, member in vars(owner).items()
        if inspect.isfunction(member) or not name.startswith(("__", "_abc_"))
    }


def _library(name: str) -> str | None:
    """The name and version of an installed module. None for the user's own code."""
    module = sys.modules.get(name)
    file = getattr(module, "__file__", None)
    installed = file and any(Path(file).is_relative_to(folder) for folder in _LIBRARIES)
    if name == "__main__" or not (installed or name in sys.builtin_module_names):
        return None
    return f"{name} {getattr(sys.modules.get(name.partition('.')[0]), '__version__', '')}"


def _pickled_parts(value: Any) -> Any:
    reducer = copyreg.dispatch_table.get(type(value))
    try:
        recipe = reducer(value) if reducer else value.__reduce_ex__(4)
    except TypeError:
        if isinstance(value, Mapping):
            return dict(value)
        raise
    if isinstance(recipe, str):
        return getattr(value, "__module__", None), recipe
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]
