"""Text columns that are not the factors they seem to be. A Categorical or `C()` is taken at its word."""

import re

from auglm.formula.factors import Factor
from auglm.formula.spellings import DATE_TEXT, as_printed, caseless, find_twins
from auglm.formula.tree import Node, label
from auglm.messages import listing, warn_caller

_NUMBER_TEXT = re.compile(r"[-+−(]?[$€£¥]?\s?[-+−]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s?[%$€£)]?")
_UNIT = r"(?!(?:st|nd|rd|th)$)(?:[^\W\d_]|[°%‰/'\"″′€£¥₹])+(?:\^?[23])?(?:/\w+)?\.?"
_QUANTITY = re.compile(
    rf"(?P<before>[A-Z]{{3}} |[A-Z]*[$₹₩₽] ?)?(?P<number>[-+−]?[.,]?\d[\d.,]*)(?P<after>\s?{_UNIT})?"
)
_CLOCK = re.compile(r"\d+:\d\d(:\d\d)?([.,]\d+)?( ?[ap]m)?", re.I)
_NOT_AVAILABLE = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null", "."})
_PLACEHOLDERS = _NOT_AVAILABLE | {"missing", "?", "-", "--"}


def refuse_disguised(factor: Factor, node: Node) -> None:
    """Numbers or dates held as text would silently get a coefficient for each distinct value."""
    if factor.source not in ("text", "dates"):
        return
    name, remedy = label(node), f"If it is meant as a factor, write C({node})."
    sample = [text.strip() for text in factor.levels[:: 1 + len(factor.levels) // 1000]]
    texts = [text for text in sample if text.lower() not in _PLACEHOLDERS]
    many = len(texts) >= 10 or 2 * len(texts) > len(factor.codes)
    times = [text for text in texts if DATE_TEXT.fullmatch(text) or (many and _CLOCK.fullmatch(text))]
    if factor.source == "dates" or 2 * len(times) > len(texts):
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
    if 2 * len(quantities := _quantities(texts, many)) > len(texts):
        raise ValueError(
            f"The predictor {name!r} holds numbers with units as text ({listing(map(repr, quantities), 3)}). Bring "
            f"them to one unit and remove it, as with pandas.to_numeric(column.str.removesuffix('kg')). {remedy}"
        )


def _quantities(texts: list[str], many: bool) -> list[str]:
    """The labels, if they are measurements. Codes ("10A", "10B") or a few round doses ("10 mg") are not."""
    found = [match for text in texts if (match := _QUANTITY.fullmatch(text))]
    units = {match["after"] for match in found if match["after"]}
    are_units = len(units) <= 1 or all(unit[0].isspace() or len(unit) > 1 or unit == "g" for unit in units)
    has_unit = any(match["before"] or match["after"] for match in found)
    measured = many or not all(match["number"].isdigit() for match in found)
    return [match[0] for match in found] if has_unit and are_units and measured else []


def refuse_lookalikes(factor: Factor, node: Node) -> None:
    """Labels that print alike would silently split one level in two. Case may be meant, so it only gets a warning."""
    if factor.source != "text":
        return
    if twins := find_twins(factor.levels, as_printed):
        raise ValueError(
            f"{label(node)!r} has the levels {twins[0]!a} and {twins[1]!a}, which differ only in spaces or Unicode "
            "form. Merge them with .str.normalize('NFKC').str.split().str.join(' ') or .replace(), or keep them apart "
            "with .astype('category')."
        )
    if twins := find_twins(factor.levels, caseless):
        warn_caller(
            f"{label(node)!r} has the levels {twins[0]!r} and {twins[1]!r}, which differ only in case or a full stop, "
            "and are kept apart. Merge them, as with .str.lower(), or say that they differ with .astype('category')."
        )
    warn_of_placeholders(factor, node)


def warn_of_placeholders(factor: Factor, node: Node) -> None:
    """The text "NA" is a missing value that was not read as one, unless it is Namibia."""
    if factor.source == "text" and (found := [text for text in factor.levels if text.lower() in _NOT_AVAILABLE]):
        warn_caller(
            f"{label(node)!r} has the label {found[0]!r}, which counts as a level and not as missing. If it is "
            f"missing, use .replace({found[0]!r}, None); if not, say so with .astype('category')."
        )
