"""From a user's data frame to clean columns: float64, bool or `Factor`, with no missing values and no shared memory."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from auglm.formula.factors import Factor, as_factor, level_text
from auglm.formula.spellings import as_printed, match_levels
from auglm.messages import listing, offending_rows, warn_caller

type ColumnValues = np.ndarray | Factor

_EXACT_INTEGERS = 2**53
_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "decimal")
_DATE_KINDS = ("datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period")


class InputFrame:
    """A data frame of any library, of which only the columns asked for are read."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, Mapping):
            columns = {key: _dict_column(values) for key, values in data.items()}
            try:
                data = pd.DataFrame(columns, index=[0] if all(map(pd.api.types.is_scalar, data.values())) else None)
            except (ValueError, TypeError) as error:
                raise ValueError(f"The data must be a list of values for each column, all as long: {error}") from None
        self._data = data if isinstance(data, pd.DataFrame) else _other_frame(data)
        self.index = data.index.copy(deep=True) if data is self._data else pd.RangeIndex(len(self._data))
        keys = self._data.columns.tolist() if data is self._data else self._data.columns
        self.keys = {str(key): key for key in keys}
        self._all_names = [str(key) for key in keys]
        self._read: dict[str, tuple[ColumnValues, np.ndarray | None]] = {}
        self.may_be_infinite: Collection[str] = ()
        self.may_be_missing: Collection[str] = ()
        """Columns of numbers that only some rows need."""

    def read(self, name: str) -> tuple[ColumnValues, np.ndarray | None]:
        """The column, which may still be the user's memory, and where it is missing, if anywhere."""
        if name not in self._read:
            if len(self.keys) < len(self._all_names) and self._all_names.count(name) > 1:
                raise ValueError(f"The data have more than one column named {name!r}. Rename or drop the others.")
            series = self._data[self.keys[name]]
            values, missing = _read(series if isinstance(series, pd.Series) else _to_pandas(series), name)
            if name in self.may_be_missing and missing is not None:
                if isinstance(values, Factor) and not missing.all():  # an empty column is read as text
                    raise ValueError(
                        f"The column {name!r} must hold numbers, not {listing(map(repr, values.levels), 3)}."
                    )
                numbers = np.nan if isinstance(values, Factor) else values
                values, missing = np.where(missing, np.nan, numbers), None
            self._read[name] = values, missing if missing is not None and missing.any() else None
        return self._read[name]

    def complete_rows(self, names: Iterable[str], warn: bool = True) -> np.ndarray | None:
        """The positions of the rows that have all these columns, or None if every row does."""
        if not len(self.index):
            raise ValueError("The data have no rows.")
        gaps = {name: missing for name in names if (missing := self.read(name)[1]) is not None}
        if not gaps:
            return None
        dropped = np.zeros(len(self.index), bool)
        for missing in gaps.values():
            dropped |= missing
        counts = listing((f"{name}: {missing.sum():,}" for name, missing in gaps.items()), 20)
        if dropped.all():
            raise ValueError(f"Every row has a missing value ({counts}). Fill them in, or leave out those columns.")
        if warn:
            warn_caller(f"Dropped {dropped.sum():,} of {len(dropped):,} rows with missing values ({counts}).")
        return np.flatnonzero(~dropped)

    def is_complete(self, name: str, rows: np.ndarray | None) -> bool:
        missing = self.read(name)[1]
        return missing is None or (rows is not None and not missing[rows].any())

    def index_at(self, rows: np.ndarray | None) -> pd.Index:
        return self.index if rows is None else self.index[rows]

    def own(self, name: str, rows: np.ndarray | None) -> ColumnValues:
        """A private copy of the column in the given rows, all of which must have a finite value."""
        values, missing = self.read(name)
        if missing is not None and (bad := missing if rows is None else missing[rows]).any():
            where = offending_rows(bad, self.index_at(rows))
            raise ValueError(f"The column {name!r} is missing in {where}. Fill it in, or remove those rows.")
        if isinstance(values, Factor):
            return values if rows is None else values.take(rows)
        values = values.copy() if rows is None else values[rows]
        if values.dtype.kind == "f" and name not in self.may_be_infinite and (bad := np.isinf(values)).any():
            where = offending_rows(bad, self.index_at(rows), values)
            raise ValueError(f"The column {name!r} is infinite in {where}. Correct those values, or set them to NaN.")
        return values


def training_columns(
    table: InputFrame, names: Iterable[str], rows: np.ndarray | None, numeric: Collection[str], response: str | None
) -> dict[str, ColumnValues]:
    """The named columns. Those outside `numeric` only give labels, so they become factors."""
    columns: dict[str, ColumnValues] = {}
    for name in names:
        values = table.own(name, rows)
        if isinstance(values, Factor):
            both_outcomes = name == response and values.source == "declared" and len(values.levels) == 2
            values = values if both_outcomes else values.used()
            if name == response and values.source == "text" and len(values.levels) == 2:
                # The second level is the success, so "no" must come before "Yes", as it does in R.
                order = sorted(values.levels, key=lambda text: as_printed(text).casefold())
                values = replace(values.recoded(tuple(order)), source="text")
            columns[name] = values if name == response else replace(values, order=None)
        elif values.dtype == bool:
            columns[name] = values
        elif name in numeric:
            columns[name] = _numbers(values)
        elif values.dtype.kind == "f" and np.abs(values).max() >= 2.0 ** (np.finfo(values.dtype).nmant + 1):
            raise ValueError(
                f"The labels in {name!r} are floats too large to be exact, so different ones may have been merged. "
                "Read the column as text or as integers (dtype='Int64' allows missing values)."
            )
        else:
            columns[name] = as_factor(values)
    return columns


def conform(values: ColumnValues, trained: ColumnValues, name: str) -> ColumnValues:
    """A column of new data, as the same kind of thing that it was in training."""
    if isinstance(trained, Factor):
        return match_levels(as_factor(values), trained.levels, name)
    if trained.dtype == bool:
        if isinstance(values, np.ndarray) and values.dtype == bool:
            return values
        factor = as_factor(values).recoded(("False", "True"))
        if len(factor.levels) > 2:
            raise ValueError(f"The column {name!r} must be True or False, as in the fit, not {factor.levels[2]!r}.")
        return factor.codes == 1
    if isinstance(values, Factor):
        raise ValueError(
            f"The column {name!r} held numbers in the fit, but now holds text, categories or dates "
            f"({listing(map(repr, values.used().levels), 3)}). Convert it, as with pandas.to_numeric."
        )
    return _numbers(values)


def to_frame(columns: dict[str, ColumnValues], index: pd.Index) -> pd.DataFrame:
    """The clean columns as a data frame, which reads back as the same columns."""
    arrays = {name: _categorical(values) if isinstance(values, Factor) else values for name, values in columns.items()}
    return pd.DataFrame(arrays, index=index, copy=False)


def _categorical(factor: Factor) -> pd.Categorical:
    values = pd.Categorical.from_codes(factor.codes, list(factor.levels))
    return values.set_categories(list(factor.order), ordered=True) if factor.order else values


def _numbers(values: np.ndarray) -> np.ndarray:
    """As float64, but for integers that it would merge, since they may serve as labels too."""
    if values.dtype.kind in "iu" and max(int(values.max()), -int(values.min())) > _EXACT_INTEGERS:
        return values
    return values.astype(float, copy=False)


def _read(series: pd.Series, name: str) -> tuple[ColumnValues, np.ndarray | None]:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        factor, absent = _labelled(series.array.codes, dtype.categories.tolist(), "declared")
        return replace(factor, order=factor.levels if dtype.ordered else None), absent
    if dtype.kind in "iufb":
        if isinstance(dtype, np.dtype):
            values, missing = series.to_numpy(), None
        else:
            exact = {"i": np.int64, "u": np.uint64, "b": np.bool_, "f": np.float64}[dtype.kind]
            if (
                getattr(dtype, "numpy_dtype", None) == np.float32
            ):  # as a double, its 0.1 would be labelled 0.10000000149
                exact = np.float32
            values, missing = series.fillna(exact(0).item()).to_numpy(exact), series.isna().to_numpy()
        if dtype.kind != "f":
            return values, missing
        values = values.astype(np.result_type(values, np.float32), copy=False)
        return values, np.isnan(values) if missing is None else missing | np.isnan(values)
    if hasattr(arrow := getattr(dtype, "pyarrow_dtype", None), "ordered"):
        plain = series.array.__arrow_array__().to_pandas()
        return _read(plain if arrow.ordered else plain.astype(object).astype("category"), name)  # type: ignore[union-attr]
    try:
        codes, found = pd.factorize(series)
        distinct = np.asarray(found, dtype=object)
    except TypeError, NotImplementedError:
        raise ValueError(f"The column {name!r} must have one number or label in each row, not a list.") from None
    return _read_objects(codes, distinct, name)


def _read_objects(codes: np.ndarray, distinct: np.ndarray, name: str) -> tuple[ColumnValues, np.ndarray | None]:
    kind = pd.api.types.infer_dtype(distinct)
    if kind == "complex":
        raise ValueError(f"The column {name!r} holds complex numbers. Use its real part or its modulus.")
    if kind == "boolean":
        return distinct.astype(bool)[codes], codes < 0
    if kind in _NUMBER_KINDS:
        rounded = distinct.astype(float)
        if not np.all(rounded == np.round(rounded)) or not _EXACT_INTEGERS <= np.abs(rounded).max() < np.inf:
            return rounded[codes], codes < 0
        integers = [int(value) for value in distinct]
        for exact in (np.int64, np.uint64):
            if np.iinfo(exact).min <= min(integers) and max(integers) <= np.iinfo(exact).max:
                return np.array(integers, dtype=exact)[codes], codes < 0
        if len(np.unique(rounded)) == len(rounded) and kind != "integer":
            return rounded[codes], codes < 0
    return _labelled(codes, distinct.tolist(), "dates" if kind in _DATE_KINDS else "text")


def _labelled(codes: np.ndarray, values: list[Any], source: str) -> tuple[Factor, np.ndarray]:
    """A factor from positions in `values`, where -1 and blank text are missing."""
    texts = [level_text(value) for value in values]
    levels = [text for text in dict.fromkeys(texts) if text.strip()]
    if source != "declared":
        levels.sort()
    position = {text: i for i, text in enumerate(levels)}
    codes = np.array([*(position.get(text, -1) for text in texts), -1], dtype=np.intp)[codes]
    return Factor(codes, tuple(levels), source), codes < 0


def _is_ordered_dictionary(values: Any) -> bool:
    """Whether an Arrow array declares an order, which narwhals does not pass on."""
    return getattr(getattr(values, "type", None), "ordered", False)


def _dict_column(values: Any) -> Any:
    """A value of a dict of columns. pandas alone would lose the order of the levels of Arrow and polars columns."""
    if _is_ordered_dictionary(values):
        return values.to_pandas().array
    if hasattr(values, "to_pandas") and hasattr(getattr(values, "dtype", None), "categories"):
        return _to_pandas(_other_frame(values.to_frame())[values.name]).array
    return values


def _other_frame(data: Any) -> Any:
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError("The data are a lazy frame. Collect it first.")
    if not isinstance(frame, nw.DataFrame):
        raise ValueError(
            f"The data must be a pandas, polars or pyarrow frame or a dict of columns, not {type(data).__name__}."
        )
    return frame


def _to_pandas(series: Any) -> pd.Series:
    """A narwhals series in pandas, without needing pyarrow."""
    import narwhals as nw

    dtype = series.dtype
    if _is_ordered_dictionary(native := series.to_native()):
        return native.to_pandas()
    if dtype == nw.Enum or dtype == nw.Categorical:
        categories = list(dtype.categories) if dtype == nw.Enum else None
        return pd.Series(pd.Categorical(series.to_list(), categories=categories, ordered=dtype == nw.Enum))
    if dtype.is_float() or (dtype.is_integer() and dtype != nw.Int128 and not series.null_count()):
        return pd.Series(series.to_numpy())
    return pd.Series(series.to_list(), dtype=object)
