"""The parser of formulas, their values, and the search for their kinks."""

import math
import pickle
import random
import re
import warnings

import numpy as np
import pytest

import meanfield_pde as mf
from meanfield_pde._support.parity import is_odd
from meanfield_pde.model.formulas.parser import parse, with_values
from meanfield_pde.model.functions import checked_kinks
from meanfield_pde.sgd.compiled_functions import _evaluate, formula_loop

X = np.linspace(-2.9, 3.1, 41) + 1e-3 * math.e


def in_x(text, **parameters):
    return parse("f", text, "x", parameters)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x - x^3", X - X**3),
        ("−X³ + 2·x", 2 * X - X**3),
        ("-x^2", -(X**2)),
        ("2^3^2 * x**-2", 512 / X**2),
        ("x⁻¹ + x¹⁰", 1 / X + X**10),
        ("\ufeff x\u00a0×\tπ\r\n – 1e-3 ÷ .5", X * np.pi - 2e-3),
        ("0 < x ≤ 1", (X > 0) & (X <= 1)),
        ("(x > 0) - (x < 0)", np.sign(X)),
        ("x % -2", np.mod(X, -2)),
        ("where(x > 0, sqrt(x), log(-x))", np.where(X > 0, abs(X) ** 0.5, np.log(abs(X)))),
        ("Δ * x + ａ", 0.5 * X + 2),
        ("3", 3 + 0 * X),
    ],
)
def test_a_formula_is_read_as_on_paper(text, expected):
    np.testing.assert_allclose(in_x(text, δ=0.5, a=2.0)(X), expected, rtol=1e-14)


def test_a_formula_gives_a_new_array_of_its_argument_s_shape():
    x = np.ones((2, 3))
    for formula in map(in_x, ["x", "2", "x > 0", "+x^1"]):
        assert formula(x).shape == x.shape
        assert formula(x).dtype == float
        assert not np.shares_memory(formula(x), x)
        assert pickle.loads(pickle.dumps(formula)) == formula


@pytest.mark.parametrize(
    ("text", "part", "remedy"),
    [
        ("x - 2x", "2x", "product"),
        ("x^2 + x(1 - x)", "x", "product"),
        ("(1 - x)(1 + x)", "(1 - x)(1 + x)", "product"),
        ("x³ · sgn(x)", "sgn", "write sign"),
        ("1 - e^x", "e", r"write exp\(…\)"),
        ("δ² + dd", "dd", "did you mean 'd'"),
        ("1 - |x|", "|", r"abs\(x\)"),
        ("x # - x^3", "#", "use numbers"),
        ("0,5*x", "0,5*x", "decimal point"),
        ("1 + np.tanh(x)", "np.tanh(x)", r"tanh\(…\) alone"),
        ("1 if x else 2", "if", "where"),
        ("x > 0 and x < 1", "and", r"\* for 'and'"),
        ("x * (1 + abs(x)", "(", "no partner"),
        ("abs(x))", ")", "no partner"),
        ("x^2 +", "+", "too early"),
        ("x = 1", "= 1", "=="),
        ("2 * clip(x, 1)", "clip(x, 1)", "takes 3"),
        ("2 * tanh", "tanh", "is a function"),
        ("x * 1e999", "1e999", "too large"),
        ("x + 0x10", "0x10", "product"),
        ("x // 2", "x // 2", "use numbers"),
        ("x.__class__", "x.__class__", "use numbers"),
        ("__import__('os')", "'", "use numbers"),
        ("lambda x: x", ":", "use numbers"),
        ("x\0", "\0", "use numbers"),
    ],
)
def test_a_refusal_points_at_the_place(text, part, remedy):
    with pytest.raises(mf.InputError, match=remedy) as refusal:
        in_x(text, d=1.0, δ=1.0)
    place = int(re.search(rf"{re.escape(repr(part))} at character (\d+)", str(refusal.value))[1])
    assert text[place - 1 :].startswith(part)


@pytest.mark.parametrize(
    "text",
    ["x" + "+x" * 10**6, "(" * 999 + "x" + ")" * 999, "-" * 1999 + "x", "x" + "^x" * 999, "", " "],
    ids=["long", "brackets", "signs", "powers", "empty", "blank"],
)
def test_a_huge_or_deep_formula_gets_a_short_refusal(text):
    with pytest.raises(mf.InputError, match=r"at most|give a formula") as refusal:
        in_x(text)
    assert len(str(refusal.value)) < 250


def test_no_formula_takes_more_steps_than_it_has_characters():
    nested = "x"
    for _ in range(90):  # each level uses the one within it twice
        nested = f"(0<{nested}<2)"
    assert len(in_x(nested).steps) < len(nested)
    np.testing.assert_array_equal(in_x(nested)(X), (X > 0) & (X < 2))
    assert in_x("9^9^9^9").number == np.inf


def sign(a):
    return float((a > 0) - (a < 0))


def safe(operation):
    return lambda a: operation(abs(a) + 0.5)


# Each form of text, with what it means on plain Python numbers.
FORMS = {
    "({} + {})": lambda a, b: a + b,
    "({} - {})": lambda a, b: a - b,
    "({} * {})": lambda a, b: a * b,
    "({} / (1 + {}^2))": lambda a, b: a / (1 + b**2),
    "({} % 0.737)": lambda a: a % 0.737,
    "(-{})": lambda a: -a,
    "({}**3)": lambda a: a**3,
    "((abs({}) + 0.5)^1.3)": safe(lambda a: a**1.3),
    "({} < {} + 0.0123)": lambda a, b: float(a < b + 0.0123),
    "({} >= {} + 0.0123)": lambda a, b: float(a >= b + 0.0123),
    "sign({} - 0.0123)": lambda a: sign(a - 0.0123),
    "sqrt(abs({}) + 0.5)": safe(math.sqrt),
    "log(abs({}) + 0.5)": safe(math.log),
    "exp(-abs({}))": lambda a: math.exp(-abs(a)),
    "floor({} + 0.0123)": lambda a: float(math.floor(a + 0.0123)),
    **{name + "({})": getattr(math, name) for name in ("tanh", "erf", "sin", "cos")},
    "min({}, {})": min,
    "max({}, {})": max,
    "clip({}, -1, 0.7)": lambda a: min(max(a, -1), 0.7),
    "where({} > 0.0123, {}, {})": lambda a, b, c: b if a > 0.0123 else c,
}


def random_formula(rng, depth, forms=FORMS):
    if not depth:
        number = round(rng.uniform(0, 2), 3)
        return rng.choice(
            [("x", lambda x: x)] * 3 + [(str(number), lambda _: number), ("a", lambda _: -0.7)]
        )
    form = rng.choice(list(forms))
    parts = [random_formula(rng, rng.randrange(depth), forms) for _ in range(form.count("{}"))]
    texts, functions = zip(*parts, strict=True)
    return form.format(*texts), lambda x: forms[form](*(f(x) for f in functions))


def test_random_formulas_have_the_values_of_plain_python():
    rng = random.Random(0)
    for _ in range(500):
        text, function = random_formula(rng, 4)
        expected = [*map(function, X.tolist())]
        for formula in in_x(text, a=-0.7), in_x(with_values(text, {"a": -0.7})):
            np.testing.assert_allclose(formula(X), expected, rtol=1e-9, atol=1e-9, err_msg=text)


def test_every_operation_is_compiled_to_the_values_of_plain_python():
    operands = {"x": lambda x: x, "(1 - x)": lambda x: 1 - x, "(2*x)": lambda x: 2 * x}
    texts, expected = [], 0 * X
    for weight, (form, meaning) in enumerate(FORMS.items(), 1):
        chosen = list(operands)[: form.count("{}")]
        texts.append(f"{weight} * {form.format(*chosen)}")
        expected += [weight * meaning(*(operands[each](x) for each in chosen)) for x in X.tolist()]
    text = " + ".join([*texts, "(x == x) - (x != x) + (x <= x) - (x > x) + sign(x - x)"])
    np.testing.assert_allclose(_evaluate(formula_loop(in_x(text)), X), expected + 2, rtol=1e-13)


def test_fuzzed_text_is_a_formula_or_is_refused():
    rng, accepted = random.Random(1), 0
    scraps = [*"()[]{},.:;=<>!+-*/^%@~&|\\'\"#_ \n\t\0xeEj019²³⁻½٣ⅹ𝑥İß\u0301\ud800\u202e"]
    scraps += ["if ", " in ", " is ", "not ", "None", "True", "...", "1e", "**", "abs", "()", "*x"]
    for _ in range(4000):
        text = random_formula(rng, 2)[0]
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice([*scraps, ""]) + text[at + rng.randrange(3) :]
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            try:
                formula = in_x(text, a=1.0)
            except mf.InputError as refusal:
                assert re.search(r"at character \d+|give a formula", str(refusal)), text  # noqa: PT017
                continue
            assert formula(X).shape == X.shape
        accepted += 1
    assert 100 < accepted < 2000


@pytest.mark.parametrize(
    ("text", "kinks"),
    [
        ("x - x^3 + tanh(x)", []),
        ("sign(x) * max(0, 1 - abs(x)/0.39)", [-0.39, 0, 0.39]),
        ("clip(x, -1e-9, 2000)", [-1e-9, 2000]),
        ("where(x^2 < 2, x, 0)", [-(2**0.5), 2**0.5]),
        ("abs(x - 1.2345) < 1e-5", [1.2345 - 1e-5, 1.2345, 1.2345 + 1e-5]),
        ("(x - 1.2345)^2 < 1e-10", [1.2345 - 1e-5, 1.2345 + 1e-5]),
        ("sqrt((x - 0.777)^2)", [0.777]),
        ("abs(x^2 - 2*x + 1)", [1]),
        ("floor(clip(x, -1.2, 1.2)) + (x > 0.1*3) + (x > 0.3)", [-1.2, -1, 0, 0.3, 1, 1.2]),
        ("max(x - abs(x), -1)", [-0.5, 0]),
        ("exp(x) > 5", [math.log(5)]),
    ],
)
def test_kinks_are_found(text, kinks):
    np.testing.assert_allclose(checked_kinks("f", in_x(text)), kinks, rtol=1e-11)


def test_endless_kinks_are_found_far_beyond_any_density():
    for text, period in ("x % 0.5", 0.5), ("sign(sin(x))", np.pi):
        kinks = np.array(checked_kinks("f", in_x(text)))
        most = int(200 / period)
        np.testing.assert_allclose(
            kinks[abs(kinks) < 200 + 1e-9], period * np.arange(-most, most + 1)
        )


def test_random_formulas_jump_and_bend_only_at_their_kinks():
    rng, x, rough = random.Random(2), np.linspace(-2, 2, 40_001) + 1e-5 / 3, 0
    for _ in range(75):
        formula = in_x(random_formula(rng, 3)[0].replace("x)", "clip(x,-3,3))"), a=-0.7)
        try:
            kinks = np.array(checked_kinks("f", formula))
        except mf.InputError as refusal:
            assert "jumps and corners" in str(refusal)  # noqa: PT017
            continue
        is_rough = abs(np.diff(formula(x), 4)) > 1e-7
        has_kink = kinks.searchsorted(x[:-4]) < kinks.searchsorted(x[4:])
        assert has_kink[is_rough].all(), formula.text
        rough += is_rough.any()
    assert rough > 25


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("x/abs(x)", "nan at x = 0"),
        ("sqrt(x)", "nan at x = -"),
        ("1/(x - 1.2345)", "inf at x = 1.2345"),
        ("1/(x^2 - 2)", "has a pole at x = -1.41421"),
        ("floor(100*x)", "over 1,000 jumps"),
        ("sign(sin(1/(abs(x) + 1e-9)))", "over 1,000 jumps"),
    ],
)
def test_a_formula_that_no_grid_can_follow_is_refused(text, fault):
    with pytest.raises(mf.InputError, match=fault):
        checked_kinks("f", in_x(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("where(x > 0, 1, -1)", True),
        ("x - x^3", True),
        ("min(sign(x), 0)", False),
        ("x + (abs(x - 1.2345) < 1e-6)", False),
        ("sign(x) + 1e-9", False),
    ],
)
def test_an_odd_formula_is_known_as_such(text, expected):
    assert is_odd(in_x(text), checked_kinks("f", in_x(text))) is expected
