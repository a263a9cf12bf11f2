"""Every snippet in the manual runs, and the manual names what the package offers.

The numbers in a comment on a `print` line are those that it prints, to the digits shown.
`make docs` checks the links and the equations.
"""

import inspect
import re
import shlex
import shutil
import tomllib
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from click.testing import CliRunner

import meanfield_pde as mf
from meanfield_pde.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("docs/[!_]*/*.md")])]
NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e-?\d+)?")


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    pattern = rf"^```{re.escape(language)}\n(.*?)^```"
    return re.findall(pattern, text_of(page), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, True)[1:] for line in lines if line.startswith("meanfield-pde ")]


def run(block, namespace):
    """Execute a snippet, and check the numbers in its comments."""
    printed = defaultdict(list)

    def record(*values):
        printed[inspect.currentframe().f_back.f_lineno] += values

    namespace["print"] = record
    exec(compile(block, "snippet", "exec"), namespace)
    for number, line in enumerate(block.splitlines(), 1):
        comment = line.partition("  # ")[2].replace("−", "-")
        if number not in printed:
            assert not re.search(r"^-?\d|\d\.\d", comment), f"Print these numbers: {line}"
        elif shown := NUMBER.findall(comment):
            values = np.concatenate([np.ravel(value) for value in printed[number]]).tolist()
            assert len(values) == len(shown), f"{line} prints {values}"
            for value, text in zip(values, map(Decimal, shown), strict=True):
                assert Decimal(value).quantize(text) == text, f"{line} prints {values}"


def pages(having):
    chosen = list(filter(having, PAGES))
    names = [page.relative_to(ROOT).as_posix() for page in chosen]
    return pytest.mark.parametrize("page", chosen, ids=names)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # new processes cost more than these sweeps
    plt.switch_backend("agg")
    yield tmp_path
    plt.close("all")


@pytest.mark.long
@pytest.mark.usefixtures("scratch")
@pages(lambda page: blocks(page, "python"))
def test_python_runs_without_a_warning_and_prints_what_it_says(page):
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        run(block, namespace)
    assert namespace["mf"] is mf


@pytest.mark.parametrize(
    "wrong", ["print(0.126)  # 0.12", "print(1, 2)  # 1", "print(-3)  # 3", "1 / 3  # about 0.33"]
)
def test_a_wrong_or_unprinted_number_is_noticed(wrong):
    run("print(0.126, [-2, 30.4])  # 0.13, then −2 and 30", {})
    with pytest.raises(AssertionError):
        run(wrong, {})


@pytest.mark.long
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


def test_the_readme_links_to_files_of_the_clone():
    """The site's build checks them too, but from docs/, and it checks their anchors."""
    names = re.findall(r"\]\((?!http)([^)#]+)", text_of(ROOT / "README.md"))
    assert names
    assert [name for name in names if not (ROOT / name).is_file()] == []


@pytest.mark.parametrize(("page", "module"), [("api.md", mf), ("plots.md", mf.plot)])
def test_the_reference_has_an_entry_for_each_public_name(page, module):
    indexes = "".join(blocks(ROOT / "docs/reference" / page, "{eval-rst}"))
    assert sorted(re.findall(r"^   (\w+)$", indexes, re.MULTILINE)) == sorted(module.__all__)


def test_the_reference_lists_each_command():
    listed = re.findall(r"`\]\(commands\.md#(\w+)\)", text_of(ROOT / "docs/reference/commands.md"))
    assert set(listed) == set(main.commands)


@pytest.mark.parametrize(("module", "common"), [(mf, ()), (mf.plot, ("title", "ax", "label"))])
def test_an_entry_names_each_keyword(module, common):
    calls = [getattr(module, name) for name in module.__all__ if name.islower()]
    assert [
        (call.__name__, name)
        for call in calls
        for name, parameter in inspect.signature(call).parameters.items()
        if parameter.default is not parameter.empty
        and name not in common
        and not re.search(rf"\b{name}\b", call.__doc__)
    ] == []


def test_the_version_is_the_same_everywhere():
    version = tomllib.loads(text_of(ROOT / "pyproject.toml"))["project"]["version"]
    assert f"\nversion: {version}\n" in text_of(ROOT / "CITATION.cff")
    assert f"meanfield_pde-{version}-" in text_of(ROOT / "docs/install.md")
