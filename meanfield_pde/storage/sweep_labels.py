"""The values of a swept key as text."""

import json
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanfield_pde.model.functions import function_name

_MOST_KNOTS = 4  # that a label lists


def labels_of(values: list[Any]) -> NDArray[Any]:
    """The key's coordinate: numbers, or else text. Only a value that is given twice repeats."""
    numbers = [_lone_number(value) for value in values]
    if None not in numbers:
        return np.array(numbers, float)
    texts, exact = [label(value) for value in values], [text_of(value) for value in values]
    # Different functions can share a name, as lambdas do, and different schedules a label.
    shared = {
        text
        for text, whole in zip(texts, exact, strict=True)
        if texts.count(text) > (1 if "<function " in text else exact.count(whole))
    }
    return np.array([f"{text} {i}" if text in shared else text for i, text in enumerate(texts)])


def label(value: Any) -> str:
    """As `text_of`, but a schedule is short."""
    if not isinstance(value, Mapping):
        return text_of(value)
    table = {str(key).lower(): item for key, item in value.items()}
    times, levels = table.get("times"), table.get("values")
    if not isinstance(times, list | range) or not isinstance(levels, list | range):
        return ", ".join(sorted(f"{key}={label(item)}" for key, item in value.items()))
    how = str(table.get("interpolation") or "linear").lower()
    return f"{_brief(levels)} at t = {_brief(times)}" + f" ({how})" * (how != "linear")


def text_of(value: Any) -> str:
    """The same text for 1 and 1.0, and for a table's keys in any order. Seeds come from it."""
    if isinstance(value, list):
        return f"[{', '.join(map(text_of, value))}]"
    if isinstance(value, dict):
        return ", ".join(sorted(f"{key}={text_of(item)}" for key, item in value.items()))
    if isinstance(value, Real):
        return json.dumps(float(value)).removesuffix(".0")
    if callable(value):
        return f"<function {function_name(value)}>"
    return "none" if value is None else str(value)


def _brief(value: Any) -> str:
    if not isinstance(value, list | range):
        return f"{value:.6g}" if isinstance(value, float) else text_of(value)
    entries = [*value[:2], "...", value[-1]] if value[_MOST_KNOTS:] else value
    return f"[{', '.join(map(_brief, entries))}]"


def _lone_number(value: Any) -> float | None:
    """The number in 0.3, [0.3] or [[0.3]]."""
    while isinstance(value, list) and len(value) == 1:
        (value,) = value
    return float(value) if isinstance(value, Real) else None
