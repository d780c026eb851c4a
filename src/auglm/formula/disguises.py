"""Text columns that are not the factors they seem to be. A Categorical or `C()` is taken at its word."""

import re
from unicodedata import normalize

from auglm.formula.factors import Factor
from auglm.formula.tree import Node, label
from auglm.messages import listing

_NUMBER_TEXT = re.compile(r"[-+−(]?[$€£¥]?\s?[-+−]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s?[%$€£)]?")
_MONTH = r"(\d{1,2}|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)"
_DATE_TEXT = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|(\d\d?[-/. ]{_MONTH}|{_MONTH}[-/. ]\d\d?,?)[-/. ]\d\d(\d\d)?)([T ]\d\d?:\d.*)?",
    re.I,
)
_PLACEHOLDERS = frozenset({"na", "n/a", "#n/a", "nan", "null", "missing", "?", "-", "--", "."})


def refuse_disguised(factor: Factor, node: Node) -> None:
    """Numbers or dates held as text would silently get a coefficient for each distinct value."""
    if factor.source not in ("text", "dates"):
        return
    name, remedy = label(node), f"If it is meant as a factor, write C({node})."
    sample = [text.strip() for text in factor.levels[:: 1 + len(factor.levels) // 1000]]
    texts = [text for text in sample if text.lower() not in _PLACEHOLDERS]
    if factor.source == "dates" or 2 * sum(bool(_DATE_TEXT.fullmatch(text)) for text in texts) > len(texts):
        raise ValueError(
            f"The predictor {name!r} holds dates or times ({listing(factor.levels, 2)}). Convert it to a number, "
            f"such as days since the start. {remedy}"
        )
    numbers = [text for text in texts if _NUMBER_TEXT.fullmatch(text)]
    # A few whole numbers beside a word, as in "0", "1", "2", "3+", are an honest factor.
    measured = len(numbers) >= 10 or not all(text.isdigit() for text in numbers)
    if numbers and (len(numbers) == len(texts) or (measured and 2 * len(numbers) > len(texts))):
        strays = [text for text in sample if not _NUMBER_TEXT.fullmatch(text)]
        beside = f", beside {listing(map(repr, strays), 3)}" if strays else ""
        raise ValueError(
            f"The predictor {name!r} holds numbers as text ({listing(map(repr, numbers), 3)}{beside}). Convert it, as "
            f"with pandas.to_numeric, or with decimal=',' or na_values= when reading the file. {remedy}"
        )


def refuse_lookalikes(factor: Factor, node: Node) -> None:
    """Labels that print alike would silently split one level in two. Case counts, as genotypes need it to."""
    if factor.source != "text":
        return
    seen: dict[str, str] = {}
    for text in factor.levels:
        if (twin := seen.setdefault(normalize("NFKC", text).strip(), text)) != text:
            raise ValueError(
                f"{label(node)!r} has the levels {twin!a} and {text!a}, which differ only in spaces or Unicode form. "
                "Merge them with .str.strip().str.normalize('NFKC'), or keep them apart with .astype('category')."
            )
