"""Where a result comes from: its n, and whose runs it holds.

No figure may pass the runs of the theory or of the user off as those of SGD.
"""

from collections.abc import Mapping

import xarray as xr
from matplotlib.artist import Artist

from meanfield_pde.plot._names import listed
from meanfield_pde.storage.layout import stored_settings
from meanfield_pde.storage.swept import runs_from

_NAMES = {"simulate": "SGD", "ensemble": "ensemble (theory)", "from_estimates": "your runs"}


def has_runs(result: xr.Dataset) -> bool:
    return "run" in result.dims or runs_from(result) is not None


def is_ensemble(result: xr.Dataset) -> bool:
    return runs_from(result) == "ensemble"


def is_conditional(result: xr.Dataset) -> bool:
    return result.attrs.get("kind") == "conditional"


def runs_name(result: xr.Dataset) -> str:
    kinds = (runs_from(result) or "simulate").split(" or ")
    return " or ".join(_NAMES.get(kind, "runs") for kind in kinds)


def name_unless_sgd(result: xr.Dataset) -> str:
    """Return the name of runs that are not SGD's, for a figure that would otherwise name none."""
    return "" if runs_from(result) in (None, "simulate") else runs_name(result)


def with_run_count(name: str, statistic: str, runs: int | None) -> str:
    """Return a label such as "SGD, mean of 8 runs". `runs` is None if the numbers differ."""
    count = "the runs" if runs is None else f"{runs}{' runs' * ('runs' not in name)}"
    return listed(name, f"{statistic} of {count}" if statistic else count)


def density_styles(given: list[xr.Dataset], line: Artist, patch: Artist) -> dict[str, Artist]:
    """Return the legend of the theory's lines over a histogram. The PDE or SGD alone has none."""
    name = name_unless_sgd(given[0])
    if len(given) == 1:
        return {name: patch} if name else {}
    return {name or "PDE": line, runs_name(given[1]): patch}


def legend_names(
    members: Mapping[str, xr.Dataset], key: str | None
) -> tuple[dict[str, str], str | None]:
    """Return the members' names in a legend, and its title, which names a whole sweep's runs."""
    kinds = {name: name_unless_sgd(member) for name, member in members.items()}
    if key and len(shared := {*kinds.values()}) == 1:
        return {name: name for name in members}, listed(shared.pop(), key)
    return {name: listed(name, text) for name, text in kinds.items()}, key


def dimension(result: xr.Dataset) -> int | None:
    """Return the n of a result, of one point of a sweep, or of what `recovery` measured."""
    if "n" in result.coords:
        return None if result["n"].ndim else int(result["n"])
    settings = stored_settings(result) if "settings" in result.attrs else {}
    if result.attrs.get("kind") == "recovery":
        settings = settings["result"]["settings"]
    return None if settings.get("n") is None else int(settings["n"])
