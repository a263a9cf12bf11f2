"""Make the paper's figures, check them and write a report: python -m validation.paper"""

import argparse
import time
import traceback
import warnings
from importlib import import_module
from pathlib import Path

import matplotlib

import meanfield_pde as mf
from validation.paper.checks import Check
from validation.paper.report import Exhibit, page

# Figures 6 and 8 come with 1 and 7, whose marginals they are.
SCRIPTS = {number: f"validation.paper.figure_{number}" for number in "1234579"}
SCRIPTS |= {"6": SCRIPTS["1"], "8": SCRIPTS["7"]}


def main(arguments=None):
    """Returns the exit status: 1 if any check fails."""
    options = _options(arguments)
    matplotlib.use("agg")
    began, exhibits = time.monotonic(), []
    for script in dict.fromkeys(SCRIPTS[number] for number in options.figures or sorted(SCRIPTS)):
        for exhibit in _exhibits(script, options.quick):
            exhibits.append(exhibit)
            _print(exhibit, time.monotonic() - began)
            if exhibit.png:
                (options.output / f"paper-{exhibit.number}.png").write_bytes(exhibit.png)

    exhibits.sort(key=lambda exhibit: exhibit.number)
    results = [check.passed for exhibit in exhibits for check in exhibit.checks]
    summary = (
        f"{sum(results)} of {len(results)} checks passed, in {'quick' if options.quick else 'full'}"
        f" mode and {time.monotonic() - began:.0f} s."
    )
    report = options.output / "paper.html"
    report.write_text(page(exhibits, summary), encoding="utf-8")
    print(f"{summary} The report is {report}")
    return 0 if all(exhibit.passed for exhibit in exhibits) else 1


def _options(arguments):
    parser = argparse.ArgumentParser("python -m validation.paper", description=__doc__)
    parser.add_argument("figures", nargs="*", help="their numbers; all by default")
    parser.add_argument("--quick", action="store_true", help="smaller simulations, the same theory")
    default = Path(__file__).parents[1] / "output"
    parser.add_argument("-o", "--output", type=Path, default=default, help="the report's folder")
    options = parser.parse_args(arguments)
    if unknown := [number for number in options.figures if number not in SCRIPTS]:
        parser.error(f"there is no figure {unknown[0]}: choose among {' '.join(sorted(SCRIPTS))}")
    try:
        options.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"the folder {options.output} cannot be made: {error.strerror}")
    return options


def _exhibits(script, quick):
    """A script that stops, or misses a tolerance, fails, and the others still run."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", mf.AccuracyWarning)
            yield from import_module(script).exhibits(quick)
    except Exception as error:
        traceback.print_exc()
        stopped = Check(
            "The script finishes", f"{type(error).__name__}: {error}", "no error", False
        )
        yield Exhibit(script.rpartition("_")[2], "The script stopped.", None, [stopped])


def _print(exhibit, seconds):
    print(f"Figure {exhibit.number} (at {seconds:.0f} s)")
    for check in exhibit.checks:
        result = "ok" if check.passed else "FAILED"
        print(f"  {result:6} {check.what}: {check.measured}; expected {check.expected}", flush=True)
