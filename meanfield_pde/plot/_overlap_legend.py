"""What the legend of `overlaps` says of each kind of line, dot and band."""

from collections.abc import Collection
from typing import Any

from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from meanfield_pde.plot import _origin as origin
from meanfield_pde.plot._markers import DOTTED, HATCHED, UNTRUSTED, hollow_dots
from meanfield_pde.plot._overlap_tracks import Track, Tracks, theory_spread
from meanfield_pde.plot._style import ink, styled

_BANDS = {
    "std": {r"$\pm 2$ s.d.": "0.85"},
    "quantiles": {"middle 50%": "0.7", "middle 90%": "0.85"},
}


def overlap_styles(points: Collection[Tracks], spread: str) -> dict[str, Any]:
    theories = [point.theory for point in points if point.theory]
    entries: dict[str, Any] = {}
    if any(point.runs or point.given[0].has_band for point in points):
        for name in dict.fromkeys(theory.name for theory in theories):
            entries |= _theory_styles([t for t in theories if t.name == name], spread)
    if with_runs := [point for point in points if point.runs]:
        entries |= _run_styles(with_runs, spread)
    return entries


def _theory_styles(theories: list[Track], spread: str) -> dict[str, Any]:
    spread, name = theory_spread(theories[0], spread), theories[0].name
    if theories[0].runs:
        name = origin.with_run_count(name, _statistic(spread), _common([t.runs for t in theories]))
    entries: dict[str, Any] = {name: Line2D([], [], color=ink(), linewidth=1.3)}
    if banded := [theory for theory in theories if theory.has_band]:
        at = _at(_common([theory.n for theory in banded]))
        entries |= {f"predicted {band}{at}": patch for band, patch in _band_patches(spread).items()}
    if any(t.is_linear is not None and not t.is_linear.all() for t in banded):
        # One artist, since a later call on these axes would find only the first of two.
        if any(theory.Q.sizes["time"] > 1 for theory in banded):
            entries[UNTRUSTED] = Patch(ec=styled("0.5"), **HATCHED | DOTTED)
        else:
            entries[UNTRUSTED] = Line2D([], [], color=ink(), marker="x", linestyle="none")
    return entries


def _run_styles(points: list[Tracks], spread: str) -> dict[str, Any]:
    runs = [point.runs for point in points if point.runs]
    name, count = _common([r.name for r in runs]) or "", _common([r.runs for r in runs])
    over_bands = [(t, r) for t, r in points if t and r and t.has_band]
    if any(theory.n != own.n for theory, own in over_bands):
        name += _at(_common([r.n for r in runs]))
    dots = Line2D([], [], color=ink(), linewidth=0, **hollow_dots())
    if spread == "runs":
        name = name if count == 1 else origin.with_run_count(name, "", count)
        return {name or "runs": Line2D([], [], color=styled("0.5"), linewidth=0.6)}
    if count == 1:
        return {name or "runs": dots}
    entries: dict[str, Any] = {origin.with_run_count(name, _statistic(spread), count): dots}
    if len(over_bands) < len(points):
        entries |= _band_patches(spread)
    for band, width in (
        zip(reversed(_BANDS[spread]), (0.8, 2.2), strict=False) if over_bands else ()
    ):
        bar = Line2D([], [], color=ink(), linewidth=0, marker="|", markersize=10, mew=width)
        entries[f"{band} of those runs"] = bar
    return entries


def _band_patches(spread: str) -> dict[str, Patch]:
    return {band: Patch(color=styled(grey)) for band, grey in _BANDS[spread].items()}


def _statistic(spread: str) -> str:
    return "mean" if spread == "std" else "median"


def _at(n: int | None) -> str:
    return "" if n is None else f" at $n$ = {n}"


def _common(values: list[Any]) -> Any:
    """The value that all have, or None."""
    return values[0] if len({*values}) == 1 else None
