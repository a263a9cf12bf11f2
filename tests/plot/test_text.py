"""Labels are words and symbols that LaTeX can set, and a user's text stays text."""

import re
import shutil

import matplotlib.pyplot as plt
import pytest
from matplotlib.dviread import Dvi
from matplotlib.texmanager import TexManager
from matplotlib.text import Text

import meanfield_pde as mf
from meanfield_pde import plot
from meanfield_pde.plot._names import name_of
from tests.plot.figures import PLOTS, legend

SPECIAL = r"a_b 5% $c$ #1 d&e \foo {g} h^2 ~i τΩ end"
KEYS = ["sources.1.beta", "prior.sparsity.0", "initial.overlap.0.1", "regularizer.scale", "tau_max"]


@pytest.fixture(scope="module")
def for_latex(results):
    """Every text that the plots give to LaTeX. Nothing is rendered, so LaTeX need not be there."""
    r = results
    named = r.steady.assign_coords({"regularizer.strength": [SPECIAL, "other"]})
    with plt.rc_context({"text.usetex": True, "figure.max_open_warning": 0}):
        figures = [getattr(plot, name)(*case[0](r), title=SPECIAL) for name, case in PLOTS.items()]
        figures += [
            plot.marginals(r.along_tau.isel(tau=1), by_atom=True),
            plot.marginals(r.pde1, times=0, by_support=True, label=SPECIAL),
            plot.overlaps({SPECIAL: r.sgd}, entries=[(1, 1)], spread="quantiles"),
            plot.phase_diagram(named, (1 / named.runaway).rename(SPECIAL), log=True),
            plot.curves(named),
        ]
        found = [text for figure in figures for text in figure.findobj(Text) if text.get_text()]
    plt.close("all")
    assert all(text.get_usetex() for text in found)
    return sorted({text.get_text() for text in found} | set(map(name_of, KEYS)))


def test_no_label_has_a_character_that_latex_would_refuse_or_obey(for_latex):
    assert sum("foo" in text for text in for_latex) >= 3
    for text in for_latex:
        assert text.isascii(), text
        words = re.sub(r"\$[^$]+\$", "", text)
        words = re.sub(r"\\(ensuremath|symbol|text[a-z]+)\{\\?\w*\}|\\[_%#&{}]|-\{\}", "", words)
        assert not set(words) & set("_%$#&\\{}^~"), text


@pytest.mark.skipif(not shutil.which("latex"), reason="needs LaTeX")
def test_latex_sets_every_label_and_prints_the_users_text(for_latex):
    with Dvi(TexManager.make_dvi("\n\n".join(for_latex), 10), 72) as pages:
        printed = "".join(chr(glyph.glyph) for page in pages for glyph in page.text)
    # TeX's fonts have the other characters at places of their own.
    assert re.search(r"ab5%\$c\$#1d&e.foo.g.h\^2~i..end", printed, re.DOTALL)


def test_text_that_latex_has_no_glyph_for_is_left_to_matplotlib(results):
    with plt.rc_context({"text.usetex": True}):
        title = plot.overlaps(results.ode, title="шум_1", ax=plt.gca()).axes[0].title
    assert (title.get_text(), title.get_usetex(), title.get_parse_math()) == ("шум_1", False, False)


def test_a_label_beside_a_symbol_is_not_taken_for_mathematics(results):
    figure = plot.overlaps(results.ode, entries=[(1, 2)], label="$\\oops$ \\")
    figure.draw_without_rendering()
    assert legend(figure.axes[0]) == [r"\$\oops\$ \, $Q_{12}$"]


def test_keys_and_variables_are_named_in_words(results):
    panel = plot.curves(mf.recovery(results.steady), "mse").axes[0]
    assert panel.get_ylabel() == "mean squared error"
    assert panel.get_legend().get_title().get_text() == r"penalty strength $\lambda$"
    assert name_of("sources.1.beta") == r"source shape $\beta_{2}$"
