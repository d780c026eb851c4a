"""The matrices of `Model(..., matrices=)`: from what users hold to symmetric sparse matrices with labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from auglm.formula.factors import DECIMAL, Factor, level_text
from auglm.formula.limits import MAX_MATRIX_ENTRIES
from auglm.formula.spellings import match_levels
from auglm.messages import listing

_ASYMMETRY = 1e-6  # relative to the largest entry: what a text file's rounding may leave
_FORMS = "a square DataFrame with the levels as its index and columns, or a pair (SciPy sparse matrix, labels)"


class LabelledMatrix(NamedTuple):
    values: sparse.csr_array
    labels: tuple[str, ...]
    lists_pairs: bool = False
    """Whether it was given as a list of neighbours, which need not mention a level that has none."""

    def over(self, seen: tuple[str, ...], name: str, factor: str) -> LabelledMatrix:
        """With the data's levels first, as the data spell them, and then the other labels in sorted order."""
        source = "integers" if all(map(DECIMAL.fullmatch, seen)) else "text"  # so that 7 finds "007"
        found = match_levels(Factor(np.arange(len(seen)), seen, source), self.labels, factor)
        absent = [level for level, code in zip(seen, found.codes, strict=True) if code >= len(self.labels)]
        if absent and (not self.lists_pairs or 2 * len(absent) > len(seen)):
            raise ValueError(
                f"The matrix {name!r} lacks the level {listing(map(repr, absent), 3)} of {factor!r}. Its labels are "
                f"{listing(map(repr, self.labels), 3)}. Label it with the levels, or remove the rows that it lacks."
            )
        if len(set(found.codes)) < len(seen):
            twins = np.array(seen)[found.codes == np.bincount(found.codes).argmax()].tolist()
            raise ValueError(f"The levels {listing(map(repr, twins))} of {factor!r} are one label of {name!r}.")
        others = sorted(set(range(len(self.labels))) - set(found.codes.tolist()), key=self.labels.__getitem__)
        order, values = [*found.codes, *others], self.values.copy()
        values.resize(len(order), len(order))
        labels = (*seen, *(self.labels[j] for j in others))
        return LabelledMatrix(values[order][:, order].sorted_indices(), labels, self.lists_pairs)


def read_matrices(matrices: Mapping[str, Any] | None) -> dict[str, LabelledMatrix]:
    """Copies that share no memory with the user's."""
    if not isinstance(matrices, Mapping | None):
        raise ValueError(f"matrices must be a dict, as in {{'A': frame}}, not a {type(matrices).__name__}.")
    found = {}
    for name, given in (matrices or {}).items():
        try:
            found[name] = _read(given)
        except ValueError as error:
            raise ValueError(f"The matrix {name!r} {error}") from None
    return found


def _read(given: Any) -> LabelledMatrix:
    if isinstance(given, tuple) and len(given) == 3 and sparse.issparse(given[0]):  # as a saved fit has it
        return LabelledMatrix(*given)
    if isinstance(given, tuple | list) and len(given) == 2 and np.ndim(given[0]) == 2 and np.ndim(given[1]) == 1:
        return _checked(given[0], _labels(given[1]))
    if not isinstance(given, pd.DataFrame):
        import narwhals as nw

        if not isinstance(frame := nw.from_native(given, pass_through=True), nw.DataFrame):
            raise ValueError(f"has no labels. It must be {_FORMS}, not a {type(given).__name__}.")
        given = pd.DataFrame(frame.to_dict(as_series=False))
    rows, columns = given.shape
    if columns == 2 and set(map(level_text, given.index)) != set(map(level_text, given.columns)):
        return _from_pairs(given)
    if rows != columns:
        remedy = " If its first column holds the labels, read it with index_col=0." * (columns == rows + 1)
        raise ValueError(f"has {rows:,} rows and {columns:,} columns. It must be {_FORMS}.{remedy}")
    across = _labels(given.columns)
    down = across if given.index.equals(pd.RangeIndex(rows)) else _labels(given.index)
    if set(down) != set(across) and given.columns.equals(pd.RangeIndex(rows)):
        across = down
    elif set(map(level_text, given.index)) == set(across):
        down = _labels(given.index)
    found = Factor(np.arange(rows), down, "integers" if given.index.dtype.kind in "iu" else "text").recoded(across)
    if strays := found.levels[rows:]:
        raise ValueError(f"has a row {strays[0]!r}, but no such column. Give its rows and columns the same labels.")
    return _checked(given.iloc[np.argsort(found.codes)], across)


def _labels(values: Sequence[Any]) -> tuple[str, ...]:
    labels = tuple(map(level_text, values))
    if len(set(labels)) < len(labels):
        raise ValueError(f"has the label {Counter(labels).most_common(1)[0][0]!r} more than once.")
    return labels


def _from_pairs(pairs: pd.DataFrame) -> LabelledMatrix:
    """A pair may be listed once or in both orders. A level beside itself, or beside nothing, has no neighbour there."""
    ends = [[None if pd.isna(value) else level_text(value) for value in pairs.iloc[:, j]] for j in range(2)]
    codes, labels = pd.factorize(np.array(ends, object).ravel(), sort=True)
    a, b = codes.reshape(2, -1)[:, (codes.reshape(2, -1) >= 0).all(axis=0)]
    listed = sparse.csr_array((np.ones(len(a)), (a, b)), (len(labels), len(labels)))
    return LabelledMatrix(sparse.csr_array(listed + listed.T > 0, dtype=float), tuple(labels), lists_pairs=True)


def _checked(given: Any, labels: tuple[str, ...]) -> LabelledMatrix:
    if np.shape(given) != (len(labels), len(labels)) or not labels:
        raise ValueError(f"has the shape {np.shape(given)}, but {len(labels):,} labels. It needs one for each row.")
    if (entries := given.nnz if sparse.issparse(given) else len(labels) ** 2) > MAX_MATRIX_ENTRIES:
        raise ValueError(
            f"has {entries:,} entries, and the limit is {MAX_MATRIX_ENTRIES:,}. Leave out levels that the data lack, "
            "or give a sparse matrix (for a covariance, its inverse, with prec=) as a pair (matrix, labels)."
        )
    try:
        values = sparse.csr_array(given if sparse.issparse(given) else np.asarray(given, float), dtype=float)
    except TypeError, ValueError:
        raise ValueError("must hold a number in every entry, with its labels in the index and the columns.") from None
    if not (finite := np.isfinite(values.data)).all():
        i, j = (index[finite.argmin()] for index in values.tocoo().coords)
        raise ValueError(f"has {values[i, j]} at [{labels[i]!r}, {labels[j]!r}]. Every entry must be a finite number.")
    gaps = abs(values - values.T).tocoo()
    if gaps.nnz and gaps.data.max() > _ASYMMETRY * np.abs(values.data).max():
        i, j = (index[gaps.data.argmax()] for index in gaps.coords)
        raise ValueError(
            f"is not symmetric: it has {values[i, j]:g} at [{labels[i]!r}, {labels[j]!r}], but {values[j, i]:g} at "
            f"[{labels[j]!r}, {labels[i]!r}]. Give both triangles, and do not standardise the rows."
        )
    return LabelledMatrix(sparse.csr_array((values + values.T) / 2), labels)
