"""Formulas that a user types. The text is parsed into a tree of known operations, and never run."""

import ast
import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import refusal, suggestion
from meanfield_pde.errors import InputError

_LONGEST, _DEEPEST = 2000, 100

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Mod: np.mod,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
# Each with its number of arguments.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in ("abs", "sign", "sqrt", "exp", "log", "tanh")},
    **{name: (getattr(np, name), 1) for name in ("sin", "cos", "floor")},
    "erf": (np.vectorize(math.erf, [float]), 1),
    "min": (np.minimum, 2),
    "max": (np.maximum, 2),
    "clip": (np.clip, 3),
    "where": (np.where, 3),
}
# As they are pasted from a paper. A power must bind more tightly than Python's ^ does.
_SIGNS = str.maketrans(
    {"^": "**", "−": "-", "·": "*", "²": "**2", "³": "**3", "≤": "<=", "≥": ">="}
)

_Term = Callable[[Sequence[Floats]], Any]


class Formula:
    """The function of arrays that a text spells, with one argument for each of the `variables`."""

    def __init__(self, key: str, text: str, variables: Sequence[str]) -> None:
        """`key` names the formula in a refusal."""
        self._key, self._text, self._variables = key, text, list(variables)
        if len(text) > _LONGEST:
            raise self._refusal(f"give at most {_LONGEST} characters")
        self._source = " ".join(text.translate(_SIGNS).split())
        try:
            tree = ast.parse(self._source, mode="eval").body
        except SyntaxError as error:
            rest = self._source[max((error.offset or 1) - 1, 0) :][:20]
            raise self._refusal(
                f"it cannot be read {f'at {rest!r}' if rest else 'to its end'}"
            ) from None
        except (ValueError, RecursionError, MemoryError):
            raise self._refusal("it cannot be read") from None
        self._comparisons: list[_Term] = []
        self._term = self._built(tree, 0)

    @property
    def comparisons(self) -> list[Callable[..., Any]]:
        """Each comparison within the formula, as a function of the same arguments."""
        return [lambda *values, term=term: term(values) for term in self._comparisons]

    def __call__(self, *values: Floats) -> Floats:
        return np.asarray(self._term(values), float)

    def _built(self, node: ast.expr, depth: int) -> _Term:
        if depth > _DEEPEST:
            raise self._refusal(f"give at most {_DEEPEST} operations within one another")

        def applied(operation: Callable[..., Any], *operands: ast.expr) -> _Term:
            terms = [self._built(operand, depth + 1) for operand in operands]
            return lambda values: operation(*(term(values) for term in terms))

        match node:
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                if not abs(number) < 1e300:
                    raise self._refusal("give numbers below 1e300")
                return lambda _: float(number)
            case ast.Name(id="pi"):
                return lambda _: math.pi
            case ast.Name(id=name) if name in self._variables:
                index = self._variables.index(name)
                return lambda values: values[index]
            case ast.Name(id=name):
                raise self._refusal(f"{name!r} is unknown; {suggestion(name, self._variables)}")
            case ast.UnaryOp(op=op) if type(op) in _OPERATORS:
                return applied(_OPERATORS[type(op)], node.operand)
            case ast.BinOp(op=op) if type(op) in _OPERATORS:
                return applied(_OPERATORS[type(op)], node.left, node.right)
            case ast.Compare(ops=ops) if all(type(op) in _OPERATORS for op in ops):

                def compared(*sides: Floats) -> Floats:
                    links = zip(ops, pairwise(sides), strict=True)
                    holds = (_OPERATORS[type(op)](*pair) for op, pair in links)
                    return np.asarray(reduce(np.logical_and, holds), float)

                self._comparisons.append(term := applied(compared, node.left, *node.comparators))
                return term
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                if name not in _FUNCTIONS:
                    raise self._refusal(f"{name!r} is unknown; {suggestion(name, _FUNCTIONS)}")
                function, count = _FUNCTIONS[name]
                if len(node.args) != count:
                    raise self._refusal(f"{name} takes {count} argument{'s' * (count > 1)}")
                return applied(function, *node.args)
        part = ast.get_source_segment(self._source, node) or ""
        remedy = "use numbers, + - * / ^ %, comparisons and functions, with * for 'and'"
        raise self._refusal(f"{part[:40]!r} is not allowed; {remedy}")

    def _refusal(self, remedy: str) -> InputError:
        return refusal(self._key, self._text, remedy)
