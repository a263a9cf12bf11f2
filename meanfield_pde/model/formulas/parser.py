"""From a formula's text to its operations. Python's `ast` reads the text, and nothing runs it."""

import ast
import keyword
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any

from meanfield_pde._support.checks import refusal, suggestion
from meanfield_pde.errors import InputError
from meanfield_pde.model.formulas.formula import FUNCTIONS, Builder, Formula

_LONGEST, _DEEPEST = 2000, 100
_LONGEST_NAME = 40

_SYMBOLS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^", ast.Mod: "%",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
}  # fmt: skip
# As they are pasted from a paper. A power must bind more tightly than Python's ^ does.
_SIGNS = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2013\u2212", "-")
    | dict.fromkeys("\u00b7\u00d7\u2217\u22c5", "*")
    | {"^": "**", "÷": "/", "≤": "<=", "≥": ">=", "≠": "!="}
)
_SUPERSCRIPTS = "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"
_USUAL_NAMES = {"sgn": "sign", "ln": "log", "minimum": "min", "maximum": "max"}
_CONSTANTS = {"pi": math.pi, "π": math.pi}

_WHAT_IS_ALLOWED = "use numbers, + - * / ^ %, comparisons and functions"
_PRODUCT = "write a product with *"
# What Python would read otherwise than a user means it, or would warn of.
_MISTAKES = {
    r"\|": "write abs(x)",
    r"[^\w.,()+\-*/%<>=! ]": _WHAT_IS_ALLOWED,
    r"(?<![\w.])(?>(\d[\d_]*\.?|\.\d)[\d_]*(e[-+]?\d+)?)[^\W\d]\w*": _PRODUCT,
    r"\b(if|else)\b": "write where(condition, a, b)",
    r"\b(and|or|not)\b": "a comparison gives 0 or 1, so write * for 'and' and max for 'or'",
    rf"\b({'|'.join(keyword.kwlist)})\b": _WHAT_IS_ALLOWED,
}


def parse(
    key: str, text: str, variables: Sequence[str], parameters: Mapping[str, float] | None = None
) -> Formula:
    """Return the formula that `text` spells, with the `parameters` at their values.

    `key` names the formula in a refusal. Letter case does not matter.
    """
    if len(text) > _LONGEST:
        raise refusal(key, text, f"it has {len(text):,} characters; give at most {_LONGEST:,}")
    return _Parser(key, text, variables, parameters or {}).formula()


def parameter_name(key: str, typed: Any) -> str:
    """Return a name in the table `key` as formulas spell it, or refuse one that they cannot."""
    name = _spelling(str(typed)[: _LONGEST_NAME + 1])[0].strip()
    if not (name.isidentifier() and len(name) <= _LONGEST_NAME):
        remedy = f"name a parameter by a letter and up to {_LONGEST_NAME - 1} more, or digits or _"
        raise refusal(f"A name in {key}", typed, remedy)
    if keyword.iskeyword(name) or name in _CONSTANTS or name in FUNCTIONS:
        raise refusal(f"A name in {key}", typed, "that word is reserved, so give another")
    return name


def names_in(text: str) -> set[str]:
    """Return the words of a formula."""
    return set(re.findall(r"\w+", _spelling(text[:_LONGEST])[0]))


def with_values(text: str, parameters: Mapping[str, float]) -> str:
    """Return a formula's text with each parameter's value in place of its name."""
    if names_in(text).isdisjoint(parameters):
        return text
    values = {name: f"({value!r})" for name, value in parameters.items()}
    return re.sub(r"[\w.]+", lambda word: values.get(word[0], word[0]), _spelling(text)[0])


def _spelling(text: str) -> tuple[str, list[int]]:
    """Return the text as Python spells it, and for each character its place in the original."""
    source, places = "", list[int]()
    for place, character in enumerate(text):
        spelled = unicodedata.normalize("NFKC", character).lower().translate(_SIGNS)
        if character.isspace() or unicodedata.category(character) == "Cf":  # the latter is unseen
            spelled = " " * bool(source and character.isspace())
        elif character in _SUPERSCRIPTS and not (place and text[place - 1] in _SUPERSCRIPTS):
            spelled = "**" + spelled
        elif character.isdecimal() and place and text[place - 1] in _SUPERSCRIPTS:
            spelled = " " + spelled  # no part of the exponent
        source += spelled
        places += [place] * len(spelled)
    return source, places


class _Parser:
    def __init__(
        self, key: str, text: str, variables: Sequence[str], parameters: Mapping[str, float]
    ) -> None:
        self._key, self._text, self._variables = key, text, list(variables)
        self._numbers, self._builder = _CONSTANTS | dict(parameters), Builder()
        self._source, self._places = _spelling(text)

    def formula(self) -> Formula:
        if not self._source:
            raise refusal(self._key, self._text, f"give a formula in {self._variables[0]}")
        for pattern, remedy in _MISTAKES.items():
            if found := re.search(pattern, self._source):
                raise self._refusal(found.span(), f"is not allowed; {remedy}")
        try:
            tree = ast.parse(self._source, mode="eval").body
        except SyntaxError as error:
            raise self._unreadable(error) from None
        except (RecursionError, MemoryError):
            raise self._too_deep((0, len(self._source))) from None
        return self._builder.formula(self._built(tree, 0), self._text)

    def _built(self, node: ast.expr, depth: int) -> int:
        if depth > _DEEPEST:
            raise self._too_deep(self._span(node))
        built, builder = partial(self._built, depth=depth + 1), self._builder
        match node:
            case ast.Constant(value=int() | float() as number):
                if not abs(number) < 1e300:
                    raise self._refusal(self._span(node), "is too large; give less than 1e300")
                return builder.number(number)
            case ast.Name(id=name):
                return self._named(name, node)
            case ast.UnaryOp(op=ast.UAdd()):
                return built(node.operand)
            case ast.UnaryOp(op=ast.USub()):
                return builder.applied("negative", built(node.operand))
            case ast.BinOp(op=op) if type(op) in _SYMBOLS:
                return builder.applied(_SYMBOLS[type(op)], built(node.left), built(node.right))
            case ast.Compare(ops=ops):
                links = zip(ops, pairwise(map(built, [node.left, *node.comparators])), strict=True)
                holds = [builder.applied(_SYMBOLS[type(op)], *sides) for op, sides in links]
                return reduce(partial(builder.applied, "*"), holds)
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                self._require_function(name, node)
                return builder.applied(name, *map(built, node.args))
            case ast.Call(func=ast.Attribute(attr=name)):
                remedy = f"write {name}(…) alone" if name in FUNCTIONS else _WHAT_IS_ALLOWED
            case ast.Call(keywords=[]):
                remedy = _PRODUCT
            case ast.Tuple(elts=[_, *_]):
                remedy = "give one formula, whose numbers have a decimal point and no comma"
            case _:
                remedy = _WHAT_IS_ALLOWED
        raise self._refusal(self._span(node), f"is not allowed; {remedy}")

    def _named(self, name: str, node: ast.expr) -> int:
        if name in self._variables and name in self._numbers:
            fault = f"is a variable here, in either letter case; rename parameters.{name}"
        elif name in self._variables:
            return self._builder.variable(self._variables.index(name))
        elif name in self._numbers:
            return self._builder.number(self._numbers[name])
        elif name in FUNCTIONS:
            fault = f"is a function; write {name}(…)"
        elif name == "e":
            fault = "is unknown; write exp(…) for a power of e"
        else:
            known = [*self._variables, *(each for each in self._numbers if each != "π")][:12]
            fault = f"is unknown; {suggestion(name, known)}, or add it to parameters"
        raise self._refusal(self._span(node), fault)

    def _require_function(self, name: str, call: ast.Call) -> None:
        if name not in FUNCTIONS:
            remedy = (
                f"write {_USUAL_NAMES[name]}"
                if name in _USUAL_NAMES
                else f"give one of {', '.join(FUNCTIONS)}"
            )
            if name in self._variables or name in self._numbers:
                remedy = _PRODUCT
            raise self._refusal(self._span(call.func), f"is no function; {remedy}")
        if len(call.args) != (count := FUNCTIONS[name][1]):
            remedy = f"{name} takes {count}"
            given = f"{len(call.args)} argument{'s' * (len(call.args) != 1)}"
            raise self._refusal(self._span(call), f"has {given}; {remedy}")

    def _unreadable(self, error: SyntaxError) -> InputError:
        end = len(self._source)
        if "too many nested" in error.msg:
            return self._too_deep(((error.offset or 1) - 1, end))
        if not 0 < (error.offset or 0) <= end:
            return self._refusal((len(self._source.rstrip()) - 1, end), "ends it too early")
        start = (error.offset or 1) - 1
        if "never closed" in error.msg or "unmatched" in error.msg:
            return self._refusal((start, start + 1), "has no partner")
        return self._refusal((start, end), f"cannot be read; {_PRODUCT}, and an equality with ==")

    def _too_deep(self, span: tuple[int, int]) -> InputError:
        remedy = f"give at most {_DEEPEST} operations within one another, or terms in one bracket"
        return self._refusal(span, f"is nested too deeply; {remedy}")

    def _span(self, node: ast.expr) -> tuple[int, int]:
        """Return where a node stands in the source, in characters. `ast` counts bytes."""
        start, end = (
            len(self._source.encode()[:at].decode())
            for at in (node.col_offset, node.end_col_offset)
        )
        return start, end

    def _refusal(self, span: tuple[int, int], fault: str) -> InputError:
        first, last = self._places[span[0]], self._places[span[1] - 1]
        part = self._text[first : last + 1][:30].strip()
        return refusal(self._key, self._text, f"{part!r} at character {first + 1} {fault}")
