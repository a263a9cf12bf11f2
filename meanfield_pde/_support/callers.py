"""Pointing a warning at the user's line, however deep in the package it arises."""

import inspect


def users_level() -> int:
    """The `stacklevel`, for the caller, of the line that called into the package."""
    frame, level, outermost = inspect.currentframe(), 0, 0
    while frame:
        if frame.f_globals.get("__name__", "").startswith("meanfield_pde."):
            outermost = level
        frame, level = frame.f_back, level + 1
    return outermost + 1
