"""A measured value against the expected one."""

import math
from dataclasses import dataclass

import meanfield_pde as mf


@dataclass(frozen=True)
class Check:
    what: str
    measured: str
    expected: str
    passed: bool


def near(what, measured, expected, within):
    """For a value that is known to its printed digits, `within` is half a unit of the last."""
    measured, digits = float(measured), max(0, 1 - math.floor(math.log10(within)))
    passed = abs(measured - expected) <= within
    return Check(what, f"{measured:.{digits}f}", f"{expected:.10g} ± {within:g}", passed)


def at_most(what, measured, limit):
    measured, limit = float(measured), float(limit)
    return Check(what, f"{measured:.3g}", f"at most {limit:.3g}", measured <= limit)


def at_least(what, measured, limit):
    measured, limit = float(measured), float(limit)
    return Check(what, f"{measured:.4g}", f"at least {limit:.4g}", measured >= limit)


def equal(what, measured, expected):
    return Check(what, str(measured), str(expected), measured == expected)


def arrival(outcome, estimate, source, expected, within):
    """When an estimate's overlap with the source that it ends on reaches 0.9."""
    what, end = f"{entry(estimate, source)} reaches 0.9 at t", outcome.sel(estimate=estimate)
    if end.final_source != source:
        return Check(what, f"ends on source {int(end.final_source)}", f"{expected:g}", False)
    return near(what, end.arrival_time, expected, within)


def peak(outcome, estimate, source, expected, within):
    largest = outcome.peak_overlap.sel(estimate=estimate, source=source)
    return near(f"{entry(estimate, source)} peaks at", largest, expected, within)


def agreement(theory, sgd, label="SGD"):
    """`compare`'s tests, each where it comes nearest to its limit."""
    verdict, checks = mf.compare(theory, sgd), []
    for name, bound, what in (
        ("Q_distance", "Q_limit", "gap in Q, in standard errors"),
        ("distance", "distance_limit", "L1 distance of the joint densities"),
        ("marginal_distance", "marginal_limit", "L1 distance of the marginals"),
    ):
        if name in verdict:
            limit = verdict[bound]
            worst = (verdict[name] / limit).fillna(math.inf).argmax(...)
            found = verdict[name][worst]
            where = f"{label} against theory: {what} (worst at t = {float(found.time):g})"
            checks.append(at_most(where, found, limit[worst]))
    return checks


def entry(estimate, source):
    return f"Q{estimate}{source}".translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))
