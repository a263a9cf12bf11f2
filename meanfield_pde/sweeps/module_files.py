"""Where a module comes from, and what its files hold now, which need not be what was loaded."""

import ast
import hashlib
import sys
import sysconfig
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from functools import cache, lru_cache
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import NamedTuple

import psutil

PACKAGE = Path(__file__).parents[1]

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_SITE_FOLDERS = "site-packages", "dist-packages"
_CODE_ENDINGS = ".py", ".so", ".pyd"
_MOST_FILES_TO_FOLLOW = 300
_LARGEST_FILE_TO_READ = 10_000_000
_CLOCK_SKEW_SECONDS = 60
# What the package itself stands on. Their caches and settings change as they are used.
_KNOWN_BY_VERSION = {
    *("click", "cloudpickle", "h5netcdf", "h5py", "llvmlite", "loky", "matplotlib", "numba"),
    *("numpy", "pandas", "PIL", "psutil", "pydantic", "pydantic_core", "scipy", "tqdm", "xarray"),
}


class Origin(Enum):
    OWN = auto()  # a script, or a module that is not installed
    INSTALLED = auto()
    LARGE = auto()  # installed, with too much code to follow
    FIXED = auto()  # Python's, this package's, or known by its version


class OnDisk(NamedTuple):
    """Digests of the files behind some modules."""

    installed: list[str]
    own: list[str]
    own_edited: bool  # since this process began


def origin(module: str) -> Origin:
    file, top = _file(module), module.partition(".")[0]
    if module == "__main__":
        return Origin.OWN
    if file is None:
        return Origin.FIXED if top in sys.stdlib_module_names else Origin.OWN
    return _origin_of_file(file, top)


def is_followed(module: str) -> bool:
    """Whether its code would be read through. Finding that out does not import it."""
    top = module.partition(".")[0]
    spec = find_spec(top)
    if spec is None or not spec.has_location:  # a namespace package has none
        return top not in sys.stdlib_module_names
    return _origin_of_file(str(spec.origin), top) in (Origin.OWN, Origin.INSTALLED)


def on_disk(modules: Iterable[str]) -> OnDisk:
    """Of these modules, and of those that they import as they are loaded."""
    waiting, reached = list(modules), set()
    packages: dict[Path, Origin] = {}
    own = set()
    while waiting:
        name = waiting.pop()
        path, kind = _file(name), origin(name)
        # A script's functions are sent to the workers as they are, so its file does not matter.
        if name in reached or name == "__main__" or path is None or kind is Origin.FIXED:
            continue
        reached.add(name)
        if package := _installed_package(file := Path(path)):
            packages[package] = kind
        else:
            own.add(file)
        if kind is not Origin.LARGE:
            with suppress(OSError, SyntaxError, ValueError):  # gone, half edited, or compiled
                parent = getattr(sys.modules[name], "__package__", None)
                waiting += _imports_of(file.read_bytes(), parent)
    installed = [
        unfollowed_digest(package) if kind is Origin.LARGE else _digest(_code_files(package))
        for package, kind in packages.items()
    ]
    return OnDisk(sorted(installed), sorted(_digest([file]) for file in own), _edited(own))


def unfollowed_digest(package: Path) -> str:
    """Its files stand for its loaded code, so after an edit it holds for this process only."""
    files = _code_files(package)
    return _digest(files) + (f" {psutil.Process().create_time()}" if _edited(files) else "")


def _file(module: str) -> str | None:
    file = getattr(sys.modules.get(module), "__file__", None)
    return file if isinstance(file, str) else None


@cache
def _origin_of_file(name: str, top: str) -> Origin:
    file = Path(name)
    if file.is_relative_to(PACKAGE):
        return Origin.FIXED
    if package := _installed_package(file):
        if top in _KNOWN_BY_VERSION:
            return Origin.FIXED
        return Origin.LARGE if _is_large(package) else Origin.INSTALLED
    standard = top in sys.stdlib_module_names and file.is_relative_to(sys.base_exec_prefix)
    return Origin.FIXED if standard or file.is_relative_to(_STANDARD_LIBRARY) else Origin.OWN


def _installed_package(file: Path) -> Path | None:
    """The top folder, or the single file, that was installed."""
    return next((path for path in (file, *file.parents) if path.parent.name in _SITE_FOLDERS), None)


@cache
def _is_large(package: Path) -> bool:
    return len(_code_files(package)) > _MOST_FILES_TO_FOLLOW


def _code_files(package: Path) -> list[Path]:
    files = package.rglob("*") if package.is_dir() else [package]
    return sorted(file for file in files if file.suffix in _CODE_ENDINGS)


def _digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        with suppress(OSError):
            status = file.stat()
            digest.update(ascii((file.name, status.st_size)).encode())
            small = status.st_size <= _LARGEST_FILE_TO_READ
            digest.update(file.read_bytes() if small else str(status.st_mtime_ns).encode())
    return digest.hexdigest()


def _edited(files: Iterable[Path]) -> bool:
    """Since this process began. A date far in the future tells of a wrong clock, not of an edit."""
    began, now = psutil.Process().create_time(), time.time() + _CLOCK_SKEW_SECONDS
    try:
        return any(began < file.stat().st_mtime < now for file in files)
    except OSError:
        return True


@lru_cache(1024)
def _imports_of(source: bytes, parent: str | None) -> tuple[str, ...]:
    return tuple(_imports(ast.parse(source), parent))


def _imports(node: ast.AST, parent: str | None) -> Iterator[str]:
    """What may be the names of the modules that are imported outside functions."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        with suppress(ImportError):  # relative to no package
            module = resolve_name("." * node.level + (node.module or ""), parent)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
    elif not isinstance(node, ast.FunctionDef | ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _imports(child, parent)
