"""How a continued result records the stages before it, without nesting them.

Its setting `start` is the last one's `kind`, `problem` and `settings`. Any before that are in the
list `earlier` among those settings, the oldest first, each as what differs from the one after it.
A first stage with the setting `branch` is that steady state, which stands at t = 0.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from meanfield_pde.errors import InputError
from meanfield_pde.model.dotted import same
from meanfield_pde.model.regularizers import Regularizer, make_regularizer
from meanfield_pde.storage.coefficients import stored_penalty
from meanfield_pde.storage.layout import recipe
from meanfield_pde.storage.record import stored_keys

_OF_THE_CHAIN = ("start", "earlier", "joined")


class Stage(NamedTuple):
    problem: dict[str, Any]
    settings: dict[str, Any]  # without `start`


def stages_of(result: xr.Dataset) -> list[Stage]:
    """Return the stages of a result, from the oldest to the one that gave it."""
    stages = recorded_stages(recipe(result))
    if result.attrs["kind"] in ("solve", "simulate", "ensemble") and "time" in result.coords:
        # A partial result, or a selection, stops short of the times that were asked for.
        settings, last = stages[-1].settings, result["time"].to_numpy().max(initial=0)
        settings["times"] = [time for time in settings["times"] if time <= last]
    if result.attrs["kind"] == "steady_states" and np.size(result.coords.get("branch", ())) == 1:
        stages[-1].settings["branch"] = int(result["branch"].item())
    return stages


class StagePenalty(NamedTuple):
    since: float
    until: float  # infinite for the last stage; a steady state as the start takes no time
    penalty: Regularizer | None


def stage_penalties(result: xr.Dataset, k: int) -> list[StagePenalty]:
    """Return the `stored_penalty` of each stage of a result that has k estimates."""
    stages, since, penalties = stages_of(result), 0.0, []
    for index, (keys, settings) in enumerate(stages):
        until = np.inf
        if index + 1 < len(stages):
            until = since if "branch" in settings else settings["times"][-1]
        penalty = stored_penalty(result, make_regularizer(stored_keys(keys), k), index)
        penalties.append(StagePenalty(since, until, penalty))
        since = until
    return penalties


def changes_its_problem(result: xr.Dataset) -> bool:
    """Return whether a result's stages differ in a key other than `output`, or in their start."""
    stages = stages_of(result)
    *earlier, last = (stage.problem | {"output": None} for stage in stages)
    if earlier and "branch" in stages[0].settings:
        return True
    return any(not same(stored_keys(each), stored_keys(last)) for each in earlier)


def recorded_stages(record: Mapping[str, Any] | None) -> list[Stage]:
    """Return the stages in a `start` setting or a `recipe`, the oldest first."""
    stages: list[Stage] = []
    try:
        while record is not None:
            settings = record["settings"]
            of_stage = {key: value for key, value in settings.items() if key not in _OF_THE_CHAIN}
            stages.append(Stage(dict(record["problem"]), of_stage))
            for changes in reversed(settings.get("earlier", [])):
                parts = stages[-1]._asdict().items()
                stages.append(Stage(*(_changed(part, changes[name]) for name, part in parts)))
            record = settings.get("start")
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InputError("The result's record of its earlier stages is damaged.") from None
    return stages[::-1]


def start_record(result: xr.Dataset) -> dict[str, Any]:
    """Return the setting `start` of a call that continues `result`."""
    stages = stages_of(result)
    earlier = [
        dict(zip(Stage._fields, map(_changes, after, stage), strict=True))
        for stage, after in pairwise(stages)
    ]
    problem, settings = stages[-1]
    settings = settings | {"earlier": earlier} if earlier else settings
    return {"kind": result.attrs["kind"], "problem": problem, "settings": settings}


class SamplesAgain(NamedTuple):
    """The `data` that are given to run a result again, and its `record` of those that it ran on."""

    data: Any
    record: Mapping[str, Any]


def same_samples(one: Mapping[str, Any] | None, other: Mapping[str, Any] | None) -> bool:
    """Return whether two `data` settings record the same samples, be they cut, grown or edited."""
    if not (one and other):
        return False
    agree = [a == b for a, b in zip(one["marks"], other["marks"], strict=False)]
    return 2 * sum(agree) > len(agree)


def _changes(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Return the changes that turn `old` into `new`. None removes a key."""
    return {key: new.get(key) for key in old | new if new.get(key) != old.get(key)}


def _changed(old: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in (old | changes).items() if value is not None}
