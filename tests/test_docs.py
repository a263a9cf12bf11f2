"""Every snippet in the manual runs, and the manual names what the package offers."""

import re
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from click.testing import CliRunner

import meanfield_pde as mf
from meanfield_pde.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, True)[1:] for line in lines if line.startswith("meanfield-pde ")]


def pages(having):
    return pytest.mark.parametrize("page", list(filter(having, PAGES)), ids=lambda page: page.name)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for file in (ROOT / "examples").glob("*.toml"):
        shutil.copy(file, tmp_path)
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield tmp_path
    plt.close("all")


@pytest.mark.usefixtures("scratch")
@pages(lambda page: blocks(page, "python"))
def test_python_runs_without_an_error_or_a_warning(page):
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)
    assert namespace["mf"] is mf


@pytest.mark.usefixtures("scratch")
@pages(commands)
def test_commands_succeed(page):
    for arguments in commands(page):
        outcome = CliRunner().invoke(main, arguments)
        assert outcome.exit_code == 0, (arguments, outcome.output)


@pages(lambda page: blocks(page, "toml"))
def test_problem_files_load(page, tmp_path):
    for block in blocks(page, "toml"):
        (tmp_path / "problem.toml").write_text(block)
        assert not mf.load_problem(tmp_path / "problem.toml").notes


@pages(lambda page: "](" in page.read_text())
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_manual_lists_the_whole_public_surface():
    api, plots = ((ROOT / "docs" / name).read_text() for name in ("api.md", "plots.md"))
    assert [name for name in mf.__all__ if not re.search(rf"`{name}\b", api)] == []
    assert [name for name in mf.plot.__all__ if f"`{name}(" not in plots] == []
