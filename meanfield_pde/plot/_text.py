r"""Text that reads the same with and without `text.usetex`.

The plots write their labels as markup: mathematics between dollar signs, `\$` for a dollar sign,
and any other character for itself. A user's text becomes markup through `quoted`.
"""

import re
from typing import Any

from matplotlib import rcParams
from matplotlib.text import Text

_MATHEMATICS = re.compile(r"(?<!\\)(\$[^$]+\$)")
_SURROGATES = re.compile("[\ud800-\udfff]+")

_GREEK = {
    "α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "varepsilon", "ζ": "zeta",
    "η": "eta", "θ": "theta", "ι": "iota", "κ": "kappa", "λ": "lambda", "μ": "mu", "ν": "nu",
    "ξ": "xi", "π": "pi", "ρ": "rho", "σ": "sigma", "τ": "tau", "υ": "upsilon", "φ": "varphi",
    "χ": "chi", "ψ": "psi", "ω": "omega", "Γ": "Gamma", "Δ": "Delta", "Θ": "Theta", "Λ": "Lambda",
    "Ξ": "Xi", "Π": "Pi", "Σ": "Sigma", "Φ": "Phi", "Ψ": "Psi", "Ω": "Omega",
}  # fmt: skip
_SIGNS = {"±": "pm", "×": "times", "≈": "approx", "≤": "leq", "≥": "geq", "∞": "infty"}
_IN_LATEX = {
    **{letter: rf"\ensuremath{{\{name}}}" for letter, name in (_GREEK | _SIGNS).items()},
    **{letter: letter for letter in "àáâäçèéêëíîïñóôöùúûüßÄÇÉÖÜ−–"},
    **{sign: "\\" + sign for sign in "_%#&{}"},
    "$": r"\symbol{36}",  # the usual \$ needs fonts that a small installation lacks
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
    "-": "-{}",  # or two would join into a dash
}


def quoted(text: object) -> str:
    """Return the markup that shows `text` as it is."""
    return _SURROGATES.sub(_decoded, str(text)).replace("$", r"\$")


def _decoded(surrogates: re.Match[str]) -> str:
    r"""Return the bytes that the locale could not decode as UTF-8, or else escaped, as \xe9.

    Python holds them as surrogates, which no font has and no file format takes.
    """
    try:
        return surrogates[0].encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:  # they stand for no bytes
        return surrogates[0].encode(errors="backslashreplace").decode()


def typeset(markup: str) -> dict[str, Any]:
    """Return the properties of a `Text` that shows this markup.

    With `text.usetex` LaTeX sets it, unless LaTeX's default fonts lack one of its characters.
    """
    pieces = _MATHEMATICS.split(markup)
    words = [piece.replace(r"\$", "$") for piece in pieces[::2]]
    if rcParams["text.usetex"] and all(map(_latex_has, "".join(words))):
        pieces[::2] = [word.translate(str.maketrans(_IN_LATEX)) for word in words]
        return {"text": "".join(pieces), "usetex": True, "parse_math": True}
    if len(pieces) == 1:
        return {"text": words[0], "usetex": False, "parse_math": False}
    return {"text": markup, "usetex": False, "parse_math": True}


def write(text: Text, markup: str) -> Text:
    text.set(**typeset(markup))
    return text


def literal(text: Text) -> Text:
    """Show what `text` holds as it is, `$` and `_` included."""
    return write(text, quoted(text.get_text()))


def text_properties(text: Text) -> dict[str, Any]:
    """Return the properties that `typeset` sets, from an existing text."""
    return {
        "text": text.get_text(),
        "usetex": text.get_usetex(),
        "parse_math": text.get_parse_math(),
    }


def _latex_has(character: str) -> bool:
    return " " <= character <= "~" or character == "\n" or character in _IN_LATEX
