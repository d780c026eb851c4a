"""A description as text, HTML or LaTeX. Users' names come out literally in each."""

import textwrap
from html import escape

from auglm.display.equations import Description
from auglm.notation import Formula, Line, Symbol
from auglm.posterior.tables import NO_MATHJAX

_WIDTH = 100
_WIDEST_LEFT = 28
GREEK = {"beta": "β", "mu": "μ", "sigma": "σ", "phi": "φ", "nu": "ν"}
# These work in mathematics mode alike in LaTeX, MathJax and KaTeX, which disagree about escapes inside \text.
_LATEX = str.maketrans(
    {character: "\\" + character for character in "$_%#&{} "}
    | {character: f"{{{character}}}" for character in "<>|:*="}
    | {"\\": r"{\backslash}", "^": r"{\wedge}", "~": r"{\sim}", "-": r"\text{-}", "'": r"\text{'}", "\n": r"\ "}
    | {"·": r"\cdot ", "−": "-", "²": "^2"}
)


def plain(formula: Formula) -> str:
    def symbol(letter: str, subscript: str) -> str:
        return f"{'b' if letter == 'beta' else letter}[{subscript}]" if subscript else letter

    return "".join(symbol(*piece) if isinstance(piece, Symbol) else piece for piece in formula)


def _wrapped(text: str, first: str, rest: str) -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, initial_indent=first, subsequent_indent=rest, break_long_words=False, break_on_hyphens=False
    )


def text_lines(lines: list[Line]) -> list[str]:
    """With the relations under one another."""
    lefts = [plain(line.left) for line in lines]
    width = max((len(left) for left in lefts if len(left) <= _WIDEST_LEFT), default=0)
    out, indent = [], " " * (width + 5)
    for left, line in zip(lefts, lines, strict=True):
        out += _wrapped(f"{left} {line.relation} {plain(line.right)}", " " * (2 + max(width - len(left), 0)), indent)
        if line.remark and len(out[-1]) + len(line.remark) + 5 <= _WIDTH:
            out[-1] += f"   ({line.remark})"
        elif line.remark:
            out += _wrapped(f"({line.remark})", indent, indent + " ")
    return out


def as_text(description: Description) -> str:
    title, formulas, equations, priors, notes = description
    parts = [*formulas, title, "", *text_lines(equations), "", "Priors", *text_lines(priors), ""]
    return "\n".join(parts + [line for note in notes for line in _wrapped(note, "", "  ")])


def _html(formula: Formula) -> str:
    def symbol(letter: str, subscript: str) -> str:
        return f"<i>{GREEK.get(letter, letter)}</i>" + (f"<sub>{escape(subscript)}</sub>" if subscript else "")

    return "".join(symbol(*piece) if isinstance(piece, Symbol) else escape(piece) for piece in formula)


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


def _latex(formula: Formula) -> str:
    def symbol(letter: str, subscript: str) -> str:
        base = "\\" + letter if letter in GREEK else letter if len(letter) == 1 else _upright(letter)
        return base + (f"_{{{_upright(subscript)}}}" if subscript else "")

    joints = {" + ": "+", ", ": ",", "·": r"\,", "²": "^2"}
    return " ".join(symbol(*p) if isinstance(p, Symbol) else joints.get(p) or _upright(p) for p in formula)


def as_latex(description: Description) -> str:
    """The equations and priors as an `aligned` environment, with each remark under its line."""
    rows = []
    for left, relation, right, remark in description.equations + description.priors:
        rows.append(f"{_latex(left)} &{r'\sim' if relation == '~' else relation} {_latex(right)}")
        rows += [rf"&\qquad {{\scriptstyle {_upright(part)}}}" for part in textwrap.wrap(remark, 80)]
    return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"
