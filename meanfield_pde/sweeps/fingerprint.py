"""A digest of everything that a result depends on, users' functions included.

A pickle will not do: it names most functions instead of describing them, so an edited function
would pass for the old one.
"""

import copyreg
import dis
import hashlib
import inspect
import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from importlib.util import resolve_name
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from meanfield_pde.sweeps.module_files import (
    PACKAGE,
    Origin,
    is_followed,
    on_disk,
    origin,
    unfollowed_digest,
)


def fingerprint(value: Any) -> str:
    """A hexadecimal digest, equal in every process. Raises TypeError for an opaque object."""
    return Fingerprints().of(value).loaded


def package_fingerprint() -> str:
    """A digest of the package's source, which can change while its version does not."""
    return unfollowed_digest(PACKAGE)


class Fingerprint(NamedTuple):
    loaded: str  # the digest of the value as this process has it
    modules: frozenset[str]  # those that its code comes from


class Fingerprints:
    """Takes many at one moment, and reads the code and the files that they share only once."""

    def __init__(self) -> None:
        self._installed: dict[int, tuple[bytes, _Walk, Any]] = {}
        self.on_disk = cache(on_disk)

    def of(self, value: Any) -> Fingerprint:
        walk = _Walk(strict=True)
        digest, modules, waiting = walk.digest(value), walk.modules, walk.installed
        contents: dict[int, bytes] = {}
        while waiting:  # not by recursion, since a library's calls go too deep for it
            code = waiting.pop()
            if id(code) in contents:
                continue
            if id(code) not in self._installed:
                inner = _Walk(strict=False)
                self._installed[id(code)] = inner.digest(_contents(code)), inner, code
            contents[id(code)], inner, _ = self._installed[id(code)]
            modules |= inner.modules
            waiting += inner.installed
        if contents:
            digest = hashlib.sha256(digest + b"".join(sorted(contents.values()))).digest()
        return Fingerprint(digest.hex(), frozenset(modules))


class _Walk:
    """Goes through a value as far as installed code, which it names and lists in `installed`.

    Installed code may hold opaque objects, such as locks. Its files stand in for those, so a walk
    that is not `strict` passes over them.
    """

    def __init__(self, *, strict: bool) -> None:
        self.modules: set[str] = set()
        self.installed: list[Any] = []
        self._strict = strict
        # This ends cycles. It holds each object as well, so that no id is used twice.
        self._seen: dict[int, tuple[Any, bytes]] = {}

    def digest(self, value: Any) -> bytes:
        digest = hashlib.sha256(type(value).__name__.encode())
        if type(value) is bytes:
            digest.update(value)
        elif value is None or value is ... or type(value) in (bool, int, float, complex, str):
            digest.update(ascii(value).encode())
        elif id(value) in self._seen:
            return self._seen[id(value)][1]
        else:
            self._seen[id(value)] = value, str(len(self._seen)).encode()
            try:
                parts = [self.digest(part) for part in self._parts(value)]
            except Exception:
                if self._strict:
                    raise
                parts = []
            digest.update(b"".join(sorted(parts) if isinstance(value, set | frozenset) else parts))
            self._seen[id(value)] = value, digest.digest()
        return digest.digest()

    def _parts(self, value: Any) -> list[Any]:
        match value:
            case FunctionType():
                module = value.__globals__.get("__name__", "")
                named = [value.__qualname__, value.__code__, _closure(value)]
            case ModuleType():
                module, named = value.__name__, []
            case type():
                module, named = str(value.__module__), [value.__qualname__]
            case random.Random() | np.random.Generator() | np.random.RandomState() if (
                not self._strict
            ):
                return []  # its state differs in each process
            case _:
                if callable(value) and isinstance(home := getattr(value, "__module__", None), str):
                    self.modules.add(home)  # of a compiled function, only its file tells
                if origin(type(value).__module__) is Origin.INSTALLED and _wraps(value):
                    self.installed.append(value)  # for the decorator's own settings
                return _data_parts(value)
        self.modules.add(module)
        if (kind := origin(module)) is Origin.OWN:
            return _contents(value)
        if kind is Origin.INSTALLED:
            self.installed.append(value)
        version = getattr(sys.modules.get(module.partition(".")[0]), "__version__", "")
        return [module, str(version), named]


def _data_parts(value: Any) -> list[Any]:
    """What a value is made of that is no function, class or module."""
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
        case property():
            return [value.fget]
        case cached_property():
            return [value.func]
        case _ if inspect.ismethod(value):
            return [value.__func__, value.__self__]
        case _ if inspect.ismemberdescriptor(value):
            return [value.__name__]
        case _ if origin(type(value).__module__) is not Origin.OWN and _wraps(value):
            return [type(value), value.__wrapped__]  # compiled, cached or vectorized
    return [type(value), _pickled_parts(value)]


def _wraps(value: Any) -> bool:
    return hasattr(value, "__wrapped__")


def _contents(code: Any) -> list[Any]:
    match code:
        case FunctionType():
            return _function_parts(code)
        case type():
            return [code.__qualname__, code.__bases__, _members(code)]
        case ModuleType():
            return [_members(code)]
    return [getattr(code, "__dict__", None)]


def _closure(function: FunctionType) -> list[Any]:
    closure = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            closure.append(cell.cell_contents)
    return closure


def _function_parts(function: FunctionType) -> list[Any]:
    used = {}
    instructions = list(_instructions(function.__code__))
    for position, instruction in enumerate(instructions):
        name = instruction.argval
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in function.__globals__:
            used[name] = function.__globals__[name]
        elif instruction.opname == "IMPORT_NAME":
            level, members = (before.argval for before in instructions[position - 2 : position])
            used |= _imported(function, "." * level + name, members or ())
    defaults = function.__defaults__, function.__kwdefaults__
    return [function.__code__, defaults, _closure(function), used, vars(function)]


def _imported(function: FunctionType, name: str, members: tuple[str, ...]) -> dict[str, Any]:
    """The modules that an import inside the function would give it."""
    modules = {}
    with suppress(Exception):  # it may be optional, or meant for another system
        name = resolve_name(name, function.__globals__.get("__package__"))
        if origin(function.__globals__.get("__name__", "")) is not Origin.OWN and not is_followed(
            name
        ):
            return {}  # a library's optional extra may take long to load
        modules[f"import {name}"] = module = import_module(name)
        for member in members:
            if not hasattr(module, member):
                import_module(f"{name}.{member}")  # which makes it a member
    return modules


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _members(owner: type | ModuleType) -> dict[str, Any]:
    return {
        name: member
        for name, member in vars(owner).items()
        if inspect.isfunction(member) or not name.startswith(("__", "_abc_"))
    }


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
