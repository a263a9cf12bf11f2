"""What a figure was made with, and which of it we chose."""

import json
from dataclasses import dataclass
from pathlib import Path

import meanfield_pde as mf

PROBLEMS = Path(__file__).with_name("problems")


@dataclass(frozen=True)
class Setting:
    name: str
    value: str
    ours: bool
    note: str = ""


def problem_file(figure):
    return PROBLEMS / f"figure-{figure}.toml"


def load(figure):
    return mf.load_problem(problem_file(figure))


def from_file(figure):
    """The keys of a problem file as they are written. A comment "# ours" marks our choice."""
    entries = []
    for line in problem_file(figure).read_text(encoding="utf-8").splitlines():
        code, _, comment = line.partition("#")
        if code[:1].isalpha():
            entries.append([*code.split("=", 1), comment.strip()])
        elif code[:1] in (" ", "]"):
            entries[-1][1] += code
    return [
        Setting(
            name.strip(),
            " ".join(value.split()),
            comment.startswith("ours"),
            comment.removeprefix("ours").lstrip(":; "),
        )
        for name, value, comment in entries
    ]


def from_simulation(sgd, *, n=None, runs=None):
    """The size that was run, against the paper's `n` and `runs` where it states them."""
    used = json.loads(sgd.settings)
    settings = []
    for name, stated in {"n": n, "runs": runs}.items():
        note = "the paper states none" if stated is None else f"the paper has {stated}"
        ours = used[name] != stated
        settings.append(Setting(name, str(used[name]), ours, note if ours else ""))
    note = "exact in law for Q" if used["method"] == "reduced" else "the algorithm as written"
    return [*settings, Setting("chain", used["method"], used["method"] != "full", note)]
