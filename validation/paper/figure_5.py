"""Figure 5: two land covers of the Indian Pines scene as the components."""

import tomllib

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import ndtr

import meanfield_pde as mf
from validation.paper import checks, settings
from validation.paper.indian_pines import CLASSES, CREDIT, load_scene
from validation.paper.report import Exhibit, picture
from validation.paper.settings import Setting

DENSITY_TIMES, EDGES, TOL = [0, 100, 1200], np.linspace(-9, 9, 91), 1e-2


def exhibits(quick):
    scene = load_scene()
    problem = load_problem(scene)
    # One bin: these runs serve Q, at more times than a density of 200 atoms should be kept for.
    ode, sgd = mf.solve_overlap(problem), mf.simulate(problem, bins=1, runs=20)
    used = [
        *settings.from_file("5"),
        Setting("prior", "the whitened means of classes 13 and 6, made orthogonal by QR", False),
        *settings.from_simulation(sgd, n=200, runs=20),
    ]
    yield overlaps(ode, sgd, used)
    yield spectra(scene, sgd.state_estimates.values, used)
    yield density(problem, ode, used)


def load_problem(scene):
    keys = tomllib.loads(settings.problem_file("5").read_text(encoding="utf-8"))
    # Each row is an atom, so that nothing is lost to a reduction.
    return mf.Problem(**keys, prior={"matrix": scene.U, "max_atoms": len(scene.U)})


def overlaps(ode, sgd, used):
    later = sgd.Q.isel(time=slice(1, None))  # the start is exact, and has no spread
    gap = abs(later.mean("run") - ode.Q) / later.std("run", ddof=1)
    final, runs = ode.Q.sel(time=1200).values, sgd.Q.sel(time=1200).values
    found = [
        checks.at_least("The smaller of Q₁₁ and Q₂₂ at t = 1200", final.diagonal().min(), 0.9),
        checks.at_least("The same in the worst run", runs.diagonal(0, 1, 2).min(), 0.9),
        checks.at_most("Gap between SGD's mean and the ODE, in spreads of one run", gap.max(), 2),
        *checks.agreement(ode, sgd),
    ]
    caption = f"SGD on the two components themselves, at n = 200, against the ODE. {CREDIT}"
    return Exhibit("5a", caption, picture(mf.plot.overlaps(ode, sgd)), found, used)


def spectra(scene, estimates, used):
    """`estimates` is (run, estimate, n). The first run is drawn, and all are checked."""
    true, learned = scene.spectra(scene.U), scene.spectra(estimates.transpose(0, 2, 1))
    wavelengths = np.sort(scene.wavelengths)
    order, gaps = np.argsort(scene.wavelengths), np.flatnonzero(np.diff(wavelengths) > 30) + 1

    def curve(spectrum):  # broken at the bands that water absorbs
        return np.insert(wavelengths, gaps, np.nan), np.insert(spectrum[order], gaps, np.nan)

    figure, rows = plt.subplots(2, 2, figsize=(9, 5.6), width_ratios=[2, 1], layout="constrained")
    found = []
    for i, ((label, name), (left, right)) in enumerate(zip(CLASSES.items(), rows, strict=True)):
        left.plot(*curve(true[:, i]), color="#A9CCE8", linewidth=3.5, label="the class's mean")
        left.plot(*curve(learned[0, :, i]), color="#222222", linewidth=0.9, label="recovered")
        left.set(xlabel="wavelength (nm)", ylabel="sensor value less the scene's mean")
        left.set_title(f"class {label}: {name}")
        scores, inside = (
            scene.white @ estimates[:, i].T / np.sqrt(len(scene.U)),
            scene.labels == label,
        )
        right.imshow(scores[..., 0], cmap="Blues", vmin=0, vmax=scores[inside, 0].mean())
        right.contour(inside, [0.5], colors="#D55E00", linewidths=0.8)
        right.set(xticks=[], yticks=[], title=f"projection on estimate {i + 1}")
        means = [scores[scene.labels == c].mean(axis=0) for c in range(1, scene.labels.max() + 1)]
        highest = sorted({int(best) + 1 for best in np.argmax(means, axis=0)})
        what = f"The class that projects highest on estimate {i + 1}, over all runs"
        found.append(checks.equal(what, highest, [label]))
    rows[0, 0].legend(frameon=False)
    caption = (
        "The estimates of one run, taken back to spectra, and each pixel's projection on them. "
        f"The outlines are the labelled fields. {CREDIT}"
    )
    return Exhibit("5b", caption, picture(figure), found, used)


def density(problem, ode, used):
    pde = mf.solve(problem, DENSITY_TIMES, bins=EDGES, tol=TOL)
    sgd = mf.simulate(problem, DENSITY_TIMES, bins=EDGES, runs=20)
    # Twenty points an atom say next to nothing about a joint density, so that test is left out.
    overlaps, _, marginals = checks.agreement(pde, sgd)
    found = [
        checks.at_most("Largest gap in Q between PDE and ODE", abs(pde.Q - ode.Q).max(), TOL),
        checks.at_most("L1 distance of the marginals from the exact ones", error(pde, ode), TOL),
        overlaps,
        marginals,
    ]
    used = [setting for setting in used if setting.name != "times"] + [
        Setting("times", str(DENSITY_TIMES), True),
        Setting("atoms", "200", True, "one for each row"),
    ]
    caption = f"The density of the estimates' coordinates, which the paper lacks. {CREDIT}"
    return Exhibit("5c", caption, picture(mf.plot.marginals(pde, sgd)), found, used)


def error(pde, ode):
    """Without a penalty each atom's density stays N(Q u, I − QQᵀ)."""
    Q = ode.Q.sel(time=pde.time)
    below = ndtr((pde.edge - Q.dot(pde.u, "source")) / np.sqrt(1 - (Q**2).sum("source")))
    exact = np.diff(below.transpose("time", "estimate", "atom", "edge"))
    gaps = abs(pde.marginal * np.diff(EDGES) - exact)
    return (gaps * pde.weight).sum(["atom", "x"]).max()
