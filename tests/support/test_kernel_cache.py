"""A fault in the cache costs a compilation, and neither a run nor a right answer."""

import errno
import os
import shutil
import sys
import zipfile
import zipimport
from importlib.util import module_from_spec, spec_from_file_location

import numba
import pytest

import meanfield_pde as mf
from meanfield_pde._support import jit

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


def test_an_edit_to_a_callee_in_another_folder_expires_the_caller(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    caller = SOURCE.replace("triple", "twice").replace("3 * x", "2 * triple(x)")

    def load(name, source, **known):
        (file := tmp_path / name / f"{name}.py").parent.mkdir(exist_ok=True)
        if not file.exists() or file.read_text() != source:
            file.write_text(source)
        spec = spec_from_file_location(name, file)
        monkeypatch.setitem(sys.modules, name, module := module_from_spec(spec))
        vars(module).update(known)
        spec.loader.exec_module(module)
        return module

    for factor in 3, 40:
        jit._digest.cache_clear()  # as in a new process
        callee = load("callee", SOURCE.replace("3", str(factor)))
        assert load("caller", caller, triple=callee.triple).twice(1) == 2 * factor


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
