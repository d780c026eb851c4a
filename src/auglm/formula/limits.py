"""The sizes beyond which a formula or a design is refused, before any work is done on it."""

MAX_FORMULA_LENGTH = 200_000
MAX_CLAIM_LENGTH = 10_000
MAX_NESTING = 30
MAX_COLUMNS = 5_100
MAX_CELLS = 500_000_000
MAX_GROUP_BLOCKS = 200
MAX_PENALISED = 1_000
MAX_MATRIX_ENTRIES = 25_000_000
MAX_DEGREE = 30


def check_size(rows: int, columns: int, culprit: str, remedy: str = "Use fewer terms or rows.") -> None:
    """Refuse a design of this shape if it is too large, naming the term that is most to blame."""
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise ValueError(
            f"The design is too large: with the term {culprit!r} it has {rows:,} rows and {columns:,} columns. "
            f"The limit is {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells ({MAX_CELLS * 8e-9:g} GB). {remedy}"
        )
