"""Ctrl-C and SIGTERM at random moments: python -m validation.interrupts [COUNT] [SEED]

Each call runs to outputs that include t = 0, and a real signal is sent once it has recorded the
first, or at once if it records none. The command fails unless every call ends in `Interrupted`,
with every output that had been recorded before the signal, and with the right numbers in them.
"""

import os
import signal
import sys
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from unittest.mock import patch

import numpy as np
import xarray as xr

import meanfield_pde as mf
from meanfield_pde.density.error_control.run import Run
from meanfield_pde.sgd.driver import Recording
from validation.chains import PROBLEM as ONE
from validation.reference.solution import STORED

TWO = mf.load_problem(STORED / "sparse-l1.toml")
TIMES = np.linspace(0, 200, 9)
KEEPING: dict[str, Callable[[], xr.Dataset]] = {
    "solve, one estimate": lambda: mf.solve(ONE, TIMES, tol=1e-4),
    "solve, two": lambda: mf.solve(TWO, TIMES, bins=20),
    "simulate": lambda: mf.simulate(TWO, TIMES, bins=20, n=200, runs=4),
}
CALLS = KEEPING | {
    "learnability": lambda: mf.learnability(ONE),
    "steady_states, one": lambda: mf.steady_states(ONE),
    "steady_states, two": lambda: mf.steady_states(TWO, bins=20, tol=1e-2),
}


def interrupt(name: str, whole: xr.Dataset, delay: float, number: int) -> str:
    """What became of the call, in words."""
    recorded, began = [0], threading.Event()

    def counting(record: Callable[..., None]) -> Callable[..., None]:
        counts = Counter[Any]()

        def counted(owner: Any, *arguments: Any) -> None:
            record(owner, *arguments)
            counts[owner] += 1
            recorded[0] = max(counts.values())
            began.set()

        return counted

    def send() -> None:
        if name in KEEPING:
            began.wait()
        time.sleep(delay)
        recorded.append(recorded[0])
        os.kill(os.getpid(), number)

    sender, result = threading.Thread(target=send), None
    with (
        patch.object(Run, "_record", counting(Run._record)),
        patch.object(Recording, "enter", counting(Recording.enter)),
    ):
        try:
            sender.start()
            result = CALLS[name]()
            sender.join()
            time.sleep(0.2)  # for a signal that came after the call
            return "SWALLOWED"
        except mf.RunError as error:
            if not isinstance(error, KeyboardInterrupt):
                raise
            result = error.partial
        except KeyboardInterrupt:  # in the checks of the arguments, or once the call had returned
            return "outside the work" if result is not None or not recorded[1] else "LOST"
        finally:
            with suppress(KeyboardInterrupt):
                sender.join()
    if name not in KEEPING:
        return "interrupted"
    if result is None or result.sizes["time"] < recorded[1]:
        return "LOST"
    return "kept" if abs(result.Q - whole.Q).max() < 1e-2 else "WRONG"


def trial(count: int, seed: int, names: list[str]) -> Counter[tuple[str, str]]:
    rng, wholes, seconds = np.random.default_rng(seed), {}, {}
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # as the commands set it
    was = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with warnings.catch_warnings(action="ignore", category=mf.RunawayWarning):
            for name in 2 * names:  # the first round compiles
                began = time.perf_counter()
                wholes[name], seconds[name] = CALLS[name](), time.perf_counter() - began
            return Counter(
                (name, interrupt(name, wholes[name], rng.uniform(0, seconds[name]), number))
                for name, number in zip(
                    np.resize(names, count).tolist(),
                    rng.choice([signal.SIGINT, signal.SIGTERM], count).tolist(),
                    strict=True,
                )
            )
    finally:
        signal.signal(signal.SIGTERM, before)
        signal.signal(signal.SIGINT, was)


def main(count: int = 400, seed: int = 0) -> None:
    outcomes = trial(count, seed, list(CALLS))
    for (name, outcome), times in sorted(outcomes.items()):
        print(f"{name:22}{outcome:18}{times}")
    assert not any(outcome.isupper() for _, outcome in outcomes)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
