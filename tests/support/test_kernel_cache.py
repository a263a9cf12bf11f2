"""A fault in the cache costs a compilation, and neither a run nor a right answer."""

import errno
import os
import shutil
import sys
import zipfile
import zipimport
from importlib.util import module_from_spec, spec_from_file_location

import numba
import numpy as np
import pytest

import meanfield_pde as mf
from meanfield_pde._support import jit
from meanfield_pde.density import ladder

SOURCE = """
from meanfield_pde._support.jit import kernel

@kernel
def triple(x):
    return 3 * x
"""


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """Each call gives the kernel as a new process would find it."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "tiny.py").write_text(SOURCE)

    def load():
        spec = spec_from_file_location("tiny", tmp_path / "tiny.py")
        monkeypatch.setitem(sys.modules, "tiny", module := module_from_spec(spec))
        spec.loader.exec_module(module)
        return module.triple

    return load


def cached_files(tmp_path):
    return [file for file in (tmp_path / "cache").rglob("*") if file.is_file()]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content.replace(b"\x7fELF", b"\x7fELG").replace(b"BC\xc0", b"BD\xc0"),
    ],
    ids=["empty", "cut", "garbled code in a sound pickle"],
)
def test_a_damaged_file_is_compiled_again_and_repaired(fresh_kernel, tmp_path, damage):
    fresh_kernel()(0.1)
    for file in cached_files(tmp_path):
        file.write_bytes(damage(file.read_bytes()))
    for hits in 0, 1:
        triple = fresh_kernel()
        assert triple(0.1) == 3 * 0.1
        assert triple.stats.cache_hits.total() == hits


def test_a_signature_never_gets_the_code_of_another(fresh_kernel, tmp_path):
    triple = fresh_kernel()
    triple(1), triple(0.5)
    first, second = (file for file in cached_files(tmp_path) if file.suffix == ".nbc")
    contents = first.read_bytes(), second.read_bytes()
    second.write_bytes(contents[0]), first.write_bytes(contents[1])
    assert fresh_kernel()(0.5) == 1.5


def test_a_full_quota_leaves_the_run_uncached(fresh_kernel, tmp_path, monkeypatch):
    def refuse(_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(os, "fsync", refuse)
    assert fresh_kernel()(2) == 6
    assert not cached_files(tmp_path)


def test_a_folder_that_turns_unwritable_leaves_the_run_uncached(fresh_kernel, tmp_path):
    triple = fresh_kernel()
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()  # unlike permissions, this stops root too
    assert triple(2) == 6


def test_without_compilation_kernels_run_and_the_simulator_says_why_not(
    fresh_kernel, problem, monkeypatch
):
    simulate = mf.simulate  # imported first, or its kernels would stay uncompiled
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    assert fresh_kernel()(2) == 6
    with pytest.raises(mf.InputError, match="unset NUMBA_DISABLE_JIT"):
        simulate(problem, [1])


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Each call runs a module in a folder of its own, as a new process would, with its imports."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def run(name, source, **imported):
        jit._digest.cache_clear()
        (file := tmp_path / name / f"{name}.py").parent.mkdir(exist_ok=True)
        if not file.exists() or file.read_text() != source:
            file.write_text(source)
        spec = spec_from_file_location(name, file)
        monkeypatch.setitem(sys.modules, name, module := module_from_spec(spec))
        vars(module).update(imported)
        spec.loader.exec_module(module)
        return module.triple

    return run


@pytest.mark.parametrize("decorator", ["kernel", "inlined"])
def test_an_edit_to_a_callee_two_folders_away_expires_the_caller(load, decorator):
    helper, caller = SOURCE.replace("kernel", decorator), SOURCE.replace("3 * x", "2 * callee(x)")
    for factor in 3, 40:
        last = load("last", helper.replace("3", str(factor)))
        middle = load("middle", caller, callee=last)
        assert load("first", caller, callee=middle)(1) == 4 * factor


@pytest.mark.parametrize(
    ("use", "constant"),
    [
        ("GIVEN", lambda factor: factor),
        ("GIVEN[1][0]", lambda factor: (1, (factor,))),
        ("GIVEN[1000]", lambda factor: np.where(np.arange(2000) == 1000, factor, 0)),
    ],
    ids=["number", "tuple", "array too long to print"],
)
def test_an_imported_constant_expires_its_kernel_and_the_callers(load, use, constant):
    for factor, hits in (3, 0), (3, 1), (40, 0):
        callee = load("callee", SOURCE.replace("3", use), GIVEN=constant(factor))
        caller = load("caller", SOURCE.replace("3 * x", "2 * callee(x)"), callee=callee)
        assert (callee(1), caller(1)) == (factor, 2 * factor)
        assert caller.stats.cache_hits.total() == hits


def test_a_constant_that_is_read_off_a_module_expires_the_kernel(load, monkeypatch):
    source = SOURCE.replace("3", "ladder.ORDER")
    for order in 3, 40:
        monkeypatch.setattr(ladder, "ORDER", order)
        assert load("caller", source, ladder=ladder)(1) == order


@pytest.mark.parametrize("name", ["code.zip", "code.whl", "code.zipped.pyz"])
def test_a_kernel_in_an_archive_is_cached_until_its_code_changes(tmp_path, monkeypatch, name):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    caller = SOURCE.replace("3 * x", "FACTOR * x")
    for factor, hits in (3, 0), (3, 1), (40, 0):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("inner/tiny.py", caller)
            archive.writestr("inner/constants.py", f"FACTOR = {factor}")
        jit._digest.cache_clear()  # as in a new process
        importer = zipimport.zipimporter(str(tmp_path / name / "inner"))
        importer.invalidate_caches()
        monkeypatch.setitem(
            sys.modules, "tiny", module := module_from_spec(importer.find_spec("tiny"))
        )
        module.FACTOR = factor
        importer.exec_module(module)
        assert module.triple(1) == factor
        assert module.triple.stats.cache_hits.total() == hits
    assert len(cached_files(tmp_path)) == 2
