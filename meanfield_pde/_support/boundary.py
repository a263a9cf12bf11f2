"""What every public call sets up, whatever the program around it has done."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from meanfield_pde._support.streams import writable_streams

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def public(call: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run `call` with streams that can be written, and with NumPy's default for float errors.

    A density's tails underflow by design, and a failed step is found by its NaN. NumPy keeps the
    setting for each thread, and a new thread or process begins with the default.
    """

    @wraps(call)
    def guarded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        modes: dict[str, Any] = {  # what the user has silenced stays silent
            kind: "ignore" if kind == "under" or mode == "ignore" else "warn"
            for kind, mode in np.geterr().items()
        }
        with np.errstate(**modes), writable_streams():
            return call(*arguments, **keywords)

    return guarded
