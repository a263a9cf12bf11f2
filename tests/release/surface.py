"""What the package offers, as plain data. `tests/data/release-0.2/write.py` recorded it once."""

import inspect

import numpy as np

import meanfield_pde as mf
from meanfield_pde.cli import main
from meanfield_pde.model import schema

BINS = np.linspace(-4, 4, 9)
ONE = mf.Problem(
    tau=0.04,
    score="-x^3",
    sources=[{"beta": 1}],
    prior={"sparsity": [0.5]},
    regularizer={"kind": "l1", "strength": 0.1},
    initial={"overlap": [[0.6]]},
)
TWO = ONE.replace(
    sources=[{"beta": 1}, {"beta": 0.95}],
    prior={"sparsity": [0.5, 0.3]},
    regularizer=None,
    initial={"overlap": [[0.7, 0], [0, 0.7]]},
)
UNPENALIZED = ONE.replace(regularizer=None)
TWO_L1 = TWO.replace(regularizer={"kind": "l1", "strength": 0.1})
REDUCED = ONE.replace(prior={"kind": "gaussian", "max_atoms": 4})
SEEDED_GRID = {
    "tau": [0.01, 1],
    "regularizer": [None, {"kind": "l1", "strength": 0.2}],
    "initial.overlap": [[[0.5]]],
}


def solved(problem=ONE, **keywords):
    return mf.solve(problem, [0, 2], bins=BINS, tol=1e-2, **keywords)


def simulated(problem=ONE, **keywords):
    return mf.simulate(problem, [0, 2], n=100, runs=4, **keywords)


def from_estimates():
    runs = simulated()
    X = runs.state_estimates.values[:, None]
    return mf.from_estimates(ONE, X, runs.state_components.values, [2], bins=BINS)


RESULTS = {
    "solve": solved,
    "solve, two estimates": lambda: solved(TWO),
    "solve, reduced prior": lambda: solved(REDUCED),
    "solve, pairs": lambda: solved(TWO_L1, method="pairs"),
    "solve, marginals": lambda: solved(TWO_L1, method="marginals"),
    "simulate": lambda: simulated(TWO, bins=BINS),
    "simulate, reduced chain": lambda: simulated(TWO, method="reduced"),
    "ensemble": lambda: mf.ensemble(ONE, [0, 2], bins=BINS, n=40, runs=2),
    "from_estimates": from_estimates,
    "fluctuations": lambda: mf.fluctuations(TWO, [0, 2], n=1000),
    "optimize": lambda: mf.optimize(UNPENALIZED, [0, 2], over={"tau": (0.01, 0.2)}, knots=2),
    "compare": lambda: mf.compare(solved(), simulated(bins=BINS)),
    "recovery": lambda: mf.recovery(mf.solve(ONE, [0, 2])),
    "recovery, of runs": lambda: mf.recovery(simulated()),
    "solve_overlap": lambda: mf.solve_overlap(TWO, [0, 200]),
    "learnability": lambda: mf.learnability(ONE),
    "competition": lambda: mf.competition(TWO),
    "staircase": lambda: mf.staircase(TWO, [0.01, 0.2]),
    "phase_portrait": lambda: mf.phase_portrait(TWO, [0, 200], points=3),
    "steady_states": lambda: mf.steady_states(ONE, bins=BINS),
    "steady_states, two estimates": lambda: mf.steady_states(TWO, bins=BINS, tol=1e-2),
    "sweep": lambda: mf.sweep(mf.simulate, ONE, SEEDED_GRID, times=[0], n=20, seed=7, workers=1),
}


def parameters(function):
    """[name, how it may be passed, default] for each, in order."""
    return [
        [name, parameter.kind.name, repr(parameter.default)]
        for name, parameter in inspect.signature(function).parameters.items()
    ]


def calls():
    named = {name: getattr(mf, name) for name in mf.__all__}
    named |= {f"plot.{name}": getattr(mf.plot, name) for name in mf.plot.__all__}
    named |= {f"Problem.{name}": getattr(mf.Problem, name) for name in ("replace", "to_dict")}
    return {name: parameters(call) for name, call in named.items() if inspect.isfunction(call)}


def errors():
    classes = [getattr(mf, name) for name in mf.__all__ if name.endswith(("Error", "Warning"))]
    return {kind.__name__: [base.__name__ for base in kind.__mro__] for kind in classes}


def attributes():
    parts = {name: getattr(ONE, name) for name in ("score", "prior", "regularizer", "initial")}
    parts |= {"problem": ONE, "source": ONE.sources[0]}
    return {name: [a for a in dir(part) if not a.startswith("_")] for name, part in parts.items()}


def keys():
    """The keys that a problem and each of its tables may have."""
    tables = schema._FORMS | {"problem": [schema._Problem], "schedule": [schema._Schedule]}
    return {
        name: sorted({key for form in forms for key in form.model_fields})
        for name, forms in tables.items()
    }


def commands():
    """For each command, the spellings of its options and arguments."""
    return {
        name: {
            spelling: {
                "flag": getattr(option, "is_flag", False),
                "repeats": option.multiple or option.nargs == -1,
                "required": option.required,
                "choices": list(getattr(option.type, "choices", ())),
            }
            for option in command.params
            for spelling in option.opts
        }
        for name, command in main.commands.items()
    }


def layout(result):
    return {
        "variables": {name: list(array.dims) for name, array in result.data_vars.items()},
        "coordinates": {name: list(array.dims) for name, array in result.coords.items()},
        "attributes": sorted(result.attrs),
    }
