"""Comparing labels whatever their spelling."""

import re

from auglm.formula.syntax import NUMBER, R_PACKAGE, function_name, number_text

LEVEL = r"\[[^\]]*+\]++"
_PIECE = re.compile(
    rf"""(?<=[\w)`}}])(?P<level>{LEVEL})|(?P<text>'[^']*'|"[^"]*")|(?P<number>{NUMBER.pattern}(?![\w.]))"""
    rf"|(?P<package>{R_PACKAGE.pattern})|(?P<word>[\w.]+)|\S"
)
_QUOTED_NAME = re.compile(r"""(?<![\w.])Q\(\s*(['"])(.*?)\1\s*\)""")
_SYNONYMS = {"^": "**", "`": "", "{": "I(", "}": ")", "TRUE": "True", "FALSE": "False"}


def canonical(text: str) -> str:
    """The form that all spellings of a term or coefficient label share: `I(z ^ 2)` and `I(z**2)`, `a:x` and `x:a`.

    A level in square brackets is data, and stays as it is. Compare whole labels: an interaction's parts are sorted.
    """
    parts: list[list[str]] = [[]]
    depth, after_word, has_bar = 0, False, False
    for found in _PIECE.finditer(_QUOTED_NAME.sub(r"`\2`", str(text))):
        piece, kind = found[0], found.lastgroup
        if kind == "package":
            continue
        if kind == "level":
            piece = re.sub(r"""^\[(['"])(.*)\1\]$""", r"[\2]", piece)
        elif kind == "text":
            piece = f"'{piece[1:-1]}'"
        elif kind == "number" and depth > 0 and float(piece) < 2**53:
            piece = number_text(float(piece))
        else:
            depth += (piece in "({") - (piece in ")}")
            is_function = kind == "word" and found.string.startswith("(", found.end())
            piece = function_name(piece) if is_function else _SYNONYMS.get(piece, piece)
        has_bar |= piece == "|" and depth == 0
        is_word = kind in ("word", "number")
        if piece == ":" and depth == 0:
            parts.append([])
        else:
            parts[-1].append(" " + piece if is_word and after_word else piece)
        after_word = is_word
    joined = ["".join(part) for part in parts]
    return ":".join(joined if has_bar else sorted(joined))
