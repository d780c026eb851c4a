"""A description as text, HTML or LaTeX. Users' names come out literally in each."""

import re
import textwrap
from collections.abc import Sequence
from html import escape

from auglm.display.equations import Description
from auglm.notation import Formula, Indexed, Line, Maths, Symbol
from auglm.posterior.tables import NO_MATHJAX

_WIDTH = 100
_WIDEST_LEFT = 28
_GREEK = {"beta": "β", "gamma": "γ", "eta": "η", "kappa": "κ", "lambda": "λ", "mu": "μ", "nu": "ν", "sigma": "σ"}
_GREEK |= {"tau": "τ", "phi": "φ", "omega": "ω", "theta": "θ", "Psi": "Ψ", "Omega": "Ω"}
_SCRIPT = re.compile(r"([_^])(?:\{([^}]*)\}|(\w))", re.ASCII)
_WORDS = re.compile(r"((?: *\b[A-Za-z]{2,}\b(?: a\b)?)+ *)", re.ASCII)
_MATHS = str.maketrans(
    {letter: f"\\{name} " for name, letter in _GREEK.items()}
    | {"′": r"{}^{\top}", "⁻": "{}^{-1}", "¹": "", "²": "^{2}", "½": r"\frac{1}{2}", "·": r"\cdot ", "|": r"\mid "}
    | {
        "−": "-",
        "≤": r"\leq ",
        "∑": r"\sum",
        "∏": r"\prod",
        "‖": r"\Vert ",
        "~": r"\sim ",
        "∝": r"\propto ",
        "ℓ": r"\ell ",
    }
)
# These work in mathematics mode alike in LaTeX, MathJax and KaTeX, which disagree about escapes inside \text.
_LATEX = str.maketrans(
    {character: "\\" + character for character in "$_%#&{} "}
    | {character: f"{{{character}}}" for character in "<>|:*="}
    | {"\\": r"{\backslash}", "^": r"{\wedge}", "~": r"{\sim}", "-": r"\text{-}", "'": r"\text{'}", "\n": r"\ "}
    | {"·": r"\cdot ", "−": "-", "²": "{}^2", "⁻": "{}^{-1}", "¹": "", "√": r"\surd ", "≤": r"\leq "}
)


def plain(formula: Formula) -> str:
    def text(piece: str | Symbol | Indexed | Maths) -> str:
        match piece:
            case Symbol(letter, subscript):
                return f"{'b' if letter == 'beta' else letter}[{subscript}]" if subscript else letter
            case Indexed(base):
                return f"{text(base)}[i]"
            case Maths(own):
                return re.sub(r"\^\{(.*?)\}", r"^\1", own)
        return piece

    return "".join(map(text, formula))


def runs(formula: Formula) -> list[tuple[str, bool]]:
    """Stretches of text with their Greek letters, and whether each is a subscript."""
    found: list[tuple[str, bool]] = []
    for piece in formula:
        match piece:
            case Symbol(letter, subscript):
                found += [(_GREEK.get(letter, letter), False), (subscript, True)]
            case Indexed(base):
                found += [*runs([base]), (", i" if isinstance(base, Symbol) and base.subscript else "i", True)]
            case Maths(text):
                parts = _SCRIPT.sub(lambda script: f"\0{script[2] or script[3]}\0", text).split("\0")
                found += [(part, bool(i % 2)) for i, part in enumerate(parts)]
            case _:
                found.append((piece, False))
    return [run for run in found if run[0]]


def wrapped(text: str, first: str, rest: str) -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, initial_indent=first, subsequent_indent=rest, break_long_words=False, break_on_hyphens=False
    )


def text_lines(lines: list[Line]) -> list[str]:
    """With the relations under one another."""
    lefts = [plain(line.left) for line in lines]
    width = max((len(left) for left in lefts if len(left) <= _WIDEST_LEFT), default=0)
    out, indent = [], " " * (width + 5)
    for left, line in zip(lefts, lines, strict=True):
        out += wrapped(f"{left} {line.relation} {plain(line.right)}", " " * (2 + max(width - len(left), 0)), indent)
        if line.remark and len(out[-1]) + len(line.remark) + 5 <= _WIDTH:
            out[-1] += f"   ({line.remark})"
        elif line.remark:
            out += wrapped(f"({line.remark})", indent, indent + " ")
    return out


def as_text(description: Description) -> str:
    title, formulas, equations, priors, notes = description
    parts = [*formulas, title, "", *text_lines(equations), "", "Priors", *text_lines(priors), ""]
    return "\n".join(parts + [line for note in notes for line in wrapped(note, "", "  ")])


def _html(formula: Formula) -> str:
    def tagged(piece: str | Symbol | Indexed | Maths) -> str:
        tag = "i" if isinstance(piece.base if isinstance(piece, Indexed) else piece, Symbol) else "span"
        return "".join(f"<{(own := 'sub' if low else tag)}>{escape(text)}</{own}>" for text, low in runs([piece]))

    return "".join(escape(piece) if isinstance(piece, str) else tagged(piece) for piece in formula)


def html_page(formulas: tuple[str, ...], title: str, body: str, notes: list[str]) -> str:
    heading = "".join(f"<code>{escape(formula)}</code><br>" for formula in formulas) + escape(title)
    return f'<div class="{NO_MATHJAX}"><p>{heading}</p>{body}{"".join(f"<p>{escape(n)}</p>" for n in notes)}</div>'


def as_html(description: Description) -> str:
    def row(line: Line) -> str:
        style = "font-family:serif;font-size:1.25em;text-align"
        return (
            f'<tr style="background:none"><td style="{style}:right">{_html(line.left)}</td>'
            f'<td style="{style}:center">{line.relation}</td><td style="{style}:left">{_html(line.right)}</td>'
            f'<td style="text-align:left;opacity:0.7;max-width:28em">{escape(line.remark)}</td></tr>'
        )

    title, formulas, equations, priors, notes = description
    rows = [*map(row, equations), '<tr style="background:none"><th>Priors</th></tr>', *map(row, priors)]
    return html_page(formulas, title, f"<table>{''.join(rows)}</table>", notes)


def _upright(text: str) -> str:
    return rf"\mathrm{{{text.translate(_LATEX)}}}"


def _latex_of(piece: str | Symbol | Indexed | Maths) -> str:
    match piece:
        case Symbol(letter, subscript):
            base = "\\" + letter if letter in _GREEK else letter if len(letter) == 1 else _upright(letter)
            return base + (f"_{{{_upright(subscript)}}}" if subscript else "")
        case Indexed(inner):
            return f"{{{_latex_of(inner)}}}_i"
        case Maths(text):
            return _latex_of_maths(text)
    return {" + ": "+", ", ": ",", "·": r"\,", "²": "{}^2"}.get(piece) or _upright(piece)


def _latex_of_maths(text: str) -> str:
    """Words stand upright, with their spaces. Two spaces are a wide one."""
    scripts = iter([script[0] for script in _SCRIPT.finditer(text)])
    parts = _WORDS.split(_SCRIPT.sub("\0", text).replace("  ", "\t"))
    latex = "".join(_upright(part) if i % 2 else part.translate(_MATHS) for i, part in enumerate(parts))
    latex = re.sub("\0", lambda _: next(scripts).translate(_MATHS), latex).replace("\t", r"\quad ")
    return re.sub(r"\bN\(", r"\\mathcal{N}(", latex)


def _latex(formula: Formula) -> str:
    return " ".join(map(_latex_of, formula))


def as_latex(description: Description, notes: Sequence[str] = ()) -> str:
    """The equations and priors as an `aligned` environment, with each remark under its line, and then any `notes`."""

    def small(text: str, indent: str) -> list[str]:
        return [rf"&{indent} {{\scriptstyle {_upright(part)}}}" for part in textwrap.wrap(text, 90)]

    rows = []
    for line in description.equations + description.priors:
        rows.append(f"{_latex(line.left)} &{line.relation.translate(_MATHS).strip()} {_latex(line.right)}")
        rows += small(line.remark, r"\qquad")
    rows += [row for note in notes for row in small(note, "")]
    return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"
