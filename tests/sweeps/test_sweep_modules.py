"""Kept points whose functions come from modules, installed or not."""

import importlib
import os
import sys
import time
from pathlib import Path

import pytest
import xarray as xr

import meanfield_pde as mf

PROBLEM = mf.load_problem(Path(__file__).parents[1] / "data" / "reference" / "narrow-l1.toml")
NAMES = "lab", "lab.parts", "lab_tools"


class Modules:
    """The package `lab`, and the module `lab_tools` beside it."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "lab").mkdir(parents=True)

    def write(self, number, lab, other=""):
        for name, source in ("lab/__init__", lab), ("lab/parts", other), ("lab_tools", other):
            (self.folder / f"{name}.py").write_text(source.format(number))

    def load(self):
        forget_modules()
        importlib.invalidate_caches()
        self.phi = importlib.import_module("lab").phi

    def point(self):
        """The time at which it was computed."""
        folder = self.folder.parent / "points"
        study = mf.sweep(stamped, PROBLEM, {"tau": [0.01]}, folder=folder, phi=self.phi)
        return study.stamp.item()


# As a script's function, so that this file and its imports are no part of the digest.
stamped = eval(
    "lambda problem, phi: xr.Dataset({'stamp': time.perf_counter_ns()})",
    {"__name__": "__main__", "xr": xr, "time": time},
)


def forget_modules():
    for name in NAMES:
        sys.modules.pop(name, None)


@pytest.fixture
def modules(request, tmp_path, monkeypatch):
    made = Modules(tmp_path / getattr(request, "param", "site-packages"))
    monkeypatch.syspath_prepend(made.folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # which misses edits within a second
    yield made
    forget_modules()


@pytest.mark.parametrize(
    "sources",
    [
        ["def phi(x): return {} * x"],
        ["import threading\nlock = threading.Lock()\ndef phi(x):\n with lock: return {} * x"],
        ["import random\nrng = random.Random()\ndef phi(x): return {} * x or rng.random()"],
        ["from lab_tools import A\ndef phi(x): return A * x", "A = {}"],
        ["import lab_tools\ndef phi(x): return lab_tools.g(x)", "def g(x): return {} * x"],
        ["def phi(x):\n from . import parts\n return parts.A * x", "A = {}"],
        ["from lab_tools import F\nphi = F()", "class F:\n def __call__(s, x): return {} * x"],
        ["import functools\ndef g(a, x): return {} * x\nphi = functools.partial(g, 1)"],
        ["import numba\nA = {}\nphi = numba.njit(lambda x: A * x)"],
    ],
    ids=[
        "body",
        "lock",
        "chance",
        "constant",
        "helper",
        "late import",
        "class",
        "partial",
        "numba",
    ],
)
def test_an_edit_to_an_installed_module_gives_new_points(modules, sources):
    modules.write(2, *sources)
    modules.load()
    first = modules.point()
    modules.load()
    assert modules.point() == first
    modules.write(3, *sources)
    before_reloading = modules.point()
    modules.load()
    assert len({first, before_reloading, modules.point()}) == 3


def test_a_constant_that_is_set_from_outside_gives_new_points(modules):
    modules.write(2, "A = {}\ndef phi(x): return A * x")
    modules.load()
    first = modules.point()
    sys.modules["lab"].A = 3
    assert modules.point() != first


def test_an_edit_to_a_large_package_gives_new_points(modules, monkeypatch):
    monkeypatch.setattr("meanfield_pde.sweeps.module_files._MOST_FILES_TO_FOLLOW", 1)
    sources = "from .parts import A\ndef phi(x): return A * x", "A = {}"
    modules.write(2, *sources)
    modules.load()
    first = modules.point()
    modules.write(3, *sources)
    modules.load()
    assert modules.point() == modules.point() != first


@pytest.mark.parametrize("modules", ["project"], indirect=True)
def test_an_own_module_counts_whole_only_while_it_may_differ_from_what_is_loaded(modules):
    def as_in_a_new_process():
        for file in modules.folder.rglob("*.py"):
            os.utime(file, (1e9, 1e9))
        modules.load()
        return modules.point()

    source = "def phi(x): return x\nunrelated = {}"
    modules.write(2, source)
    first = as_in_a_new_process()
    modules.write(3, source)
    assert as_in_a_new_process() == first
    modules.write(3, "def phi(x): return {} * x")
    assert modules.point() != first  # workers would run the new code
