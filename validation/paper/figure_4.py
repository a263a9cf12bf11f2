"""Figure 4: what can be learned at each τ, and what competition costs."""

import matplotlib.pyplot as plt
import numpy as np

import meanfield_pde as mf
from validation.paper import checks, settings
from validation.paper.report import Exhibit, picture
from validation.paper.settings import Setting

BLOCKS_RECOVER = {0.001: 9, 0.003: 8, 0.005: 6, 0.01: 5, 0.02: 3, 0.033: 1}
TAU_MAX = {0: 0.0122, 0.5: 0.0115, 0.75: 0.0098, 0.9: 0.0072, 1: 0.0036}

# For β = 1 the fold lies above Q = 0.9, so that start fails 0.6% below τ_c: where it is itself the
# unstable fixed point, τ = 4q(1 − q) / (15 − 30q² + 16q³) with q = 0.9².
LAST_STEP = 0.16115

# The τ at which SGD runs, and for how long. With p = 10, smaller τ would take hours.
SIMULATED = {
    "0.9 I": {0.025: 500, 0.044: 600, 0.068: 250, 0.13: 80},
    "blocks": {0.01: 2200, 0.02: 1100, 0.033: 400},
}
BELOW, ABOVE = 0.6, 1.5  # in units of τ_max
SGD_STYLE = {"color": "#009E73", "linestyle": "none", "marker": "x", "zorder": 3}
COUNT_STYLE = {"color": "#009E73", "ha": "center", "va": "center", "size": "small"}


def exhibits(quick):
    yield regions()
    yield staircases(quick)
    yield coupling(quick)


def regions():
    result = mf.learnability(settings.load("4b"))
    first, last = result.critical_tau.values[[0, -1]]
    found = [
        checks.near("Critical τ at β = 0.6", first, 0.031369870, 5e-10),
        checks.near("Critical τ at β = 1", last, 0.16217926, 5e-9),
    ]
    figure = mf.plot.learnable_region(result, taus=[0.02, 0.035, 0.05, 0.08, 0.13])
    used = [s for s in settings.from_file("4b") if s.name in ("score", "sources")]
    caption = "A source can be learned at a given τ if its moments lie under that τ's curve."
    return Exhibit("4a", caption, picture(figure), found, used)


def staircases(quick):
    blocks = settings.load("4b")
    diagonal = blocks.replace({"initial.overlap": 0.9 * np.eye(10)})
    edges = [*mf.learnability(blocks).critical_tau.values[:-1], LAST_STEP]
    steps = mf.staircase(diagonal, np.outer(edges, [0.999, 1.001]).ravel()).recovered.values
    named = mf.staircase(blocks, list(BLOCKS_RECOVER)).recovered.values
    found = [
        checks.equal("From 0.9 I, 0.1% below each step", steps[::2].tolist(), [*range(10, 0, -1)]),
        checks.equal("From 0.9 I, 0.1% above each step", steps[1::2].tolist(), [*range(9, -1, -1)]),
        checks.equal(
            f"From the blocks, at τ = {[*BLOCKS_RECOVER]}",
            named.tolist(),
            [*BLOCKS_RECOVER.values()],
        ),
    ]

    figure, panels = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
    used = settings.from_file("4b")
    for panel, problem, start in zip(panels, (diagonal, blocks), SIMULATED, strict=True):
        result = mf.staircase(problem, np.geomspace(1e-3, 0.2, 20 if quick else 60))
        mf.plot.staircase(result, title=f"from {start}", ax=panel)
        ends = {tau: end for tau, end in SIMULATED[start].items() if end <= 400 or not quick}
        for tau, end in ends.items():
            here = problem.replace(tau=tau)
            sgd = mf.simulate(here, [end], n=1000, runs=4 if quick else 6, method="reduced")
            counts, theory = held(sgd).tolist(), int(mf.competition(here).recovered)
            panel.plot([tau] * len(counts), counts, **SGD_STYLE)
            what = f"From {start} at τ = {tau:g}, the runs of SGD hold"
            inside = min(counts) <= theory <= max(counts)
            found.append(checks.Check(what, str(counts), f"a range that has {theory}", inside))
        used.append(Setting(f"SGD from {start}", str(ends), True, "τ: the time at which it stops"))
    caption = (
        "Components drop out one by one as τ grows, and sooner from a start that competes. "
        "From 0.9 I the steps are at each τ_c, but for the last, which the start moves to "
        f"{LAST_STEP}. The crosses are the runs of SGD."
    )
    return Exhibit("4b", caption, picture(figure), found, used + settings.from_simulation(sgd))


def coupling(quick):
    problem, ratios = settings.load("4c"), np.union1d(np.linspace(0, 1, 11), [0.75, 0.85, 0.95])
    largest = {r: tau_max(coupled(problem, r)) for r in ratios.round(2).tolist()}
    found = [checks.near(f"τ_max at r = {r}", largest[r], tau, 5e-5) for r, tau in TAU_MAX.items()]
    swapped = problem.replace(sources=problem.to_dict()["sources"][::-1])
    others = [tau_max(coupled(swapped, r)) for r in TAU_MAX]
    turns = min(np.diff(others)) < 0 < max(np.diff(others))
    shown = ", ".join(f"{tau:.3g}" for tau in others)
    found.append(checks.Check("τ_max at those r for β = (0.2, 1)", shown, "not monotone", turns))

    figure, (rates, times) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    safe = {r: coupled(problem, r).replace(tau=BELOW * tau) for r, tau in largest.items()}
    arrival = {r: float(mf.competition(here).arrival_time.max()) for r, here in safe.items()}
    rates.plot(largest.keys(), largest.values(), label=r"$\tau_\mathrm{max}$")
    times.plot(arrival.keys(), arrival.values(), label="ODE")
    n, runs = (1500, 8) if quick else (2500, 16)
    successes = {BELOW: [], ABOVE: []}
    for r in (0, 0.75) if quick else TAU_MAX:
        for factor, outcomes in successes.items():
            here = safe[r].replace(tau=factor * largest[r])
            moments = np.linspace(0, 1.6 * arrival[r] * BELOW / factor, 5).round()
            sgd = mf.simulate(here, moments, n=n, runs=runs, method="reduced")
            label = f"At r = {r} and {factor} τ_max, SGD"
            found += checks.agreement(mf.solve_overlap(here, moments), sgd, label)
            outcomes.extend(both := held(sgd) == 2)
            rates.text(r, here.tau, f"{both.sum()}/{runs}", **COUNT_STYLE)
            if factor == BELOW:
                waits = mf.recovery(sgd).time_to_overlap.max("estimate", skipna=False)
                times.plot([r] * len(waits), waits, **SGD_STYLE, label="SGD" * (r == 0))
    below, above = (np.mean(outcomes) for outcomes in successes.values())
    found.append(checks.at_least(f"Share of runs that hold both at {BELOW} τ_max", below, 0.5))
    found.append(checks.at_most(f"Share of runs that hold both at {ABOVE} τ_max", above, 0.5))
    rates.set(xlabel="$r$", ylabel="τ", xlim=(-0.08, 1.08), ylim=(0, 0.02))
    times.set(xlabel="$r$", ylabel=f"time to 0.9, at {BELOW} of the largest τ", ylim=(0, None))
    for panel in rates, times:
        panel.legend(frameon=False)
    caption = (
        "The more the start couples the estimates, the smaller τ must be, and the longer both take "
        "to arrive. The fractions count the runs of SGD that recover both sources."
    )
    used = settings.from_file("4c") + settings.from_simulation(sgd)
    return Exhibit("4c", caption, picture(figure), found, used)


def coupled(problem, ratio):
    return problem.replace({"initial.overlap": 0.3 * np.array([[1, ratio], [ratio, 1]])})


def tau_max(problem):
    return float(mf.staircase(problem, [0.002, 0.005, 0.01, 0.02]).tau_max)


def held(sgd):
    """For each run, how many sources end with an overlap past 1/2."""
    return (abs(sgd.Q.isel(time=-1)).max("estimate") > 0.5).sum("source").values
