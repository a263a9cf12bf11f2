"""The package's errors and warnings."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import xarray as xr


class MeanFieldError(Exception):
    """The base of every error that a user can put right."""


class InputError(MeanFieldError, ValueError):
    """Bad input, refused before any work starts."""


class RunError(MeanFieldError, RuntimeError):
    """A run that stopped early. `partial` holds its results so far, or None if it had none."""

    def __init__(self, message: str, partial: xr.Dataset | None = None) -> None:
        super().__init__(message)
        self.partial = partial


class Interrupted(RunError, KeyboardInterrupt):
    """Ctrl-C during a run."""


class AccuracyWarning(UserWarning):
    """The result misses the accuracy that was asked for."""


class RunawayWarning(UserWarning):
    """An estimate's norm is escaping into ever fewer coordinates."""


class InputWarning(UserWarning):
    """The input was adjusted, or is unlikely to be what was meant. The message says how."""


WARNINGS = {kind.__name__: kind for kind in (AccuracyWarning, RunawayWarning, InputWarning)}
