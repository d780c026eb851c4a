"""Terms that are written as a call, such as `s(x)`: some columns with a penalty, and perhaps a few with none."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from auglm.formula.arrays import FormulaArrays, PenalisedArrays
from auglm.formula.limits import MAX_PENALISED, check_size
from auglm.formula.tree import Call, Node
from auglm.formula.variables import Variables

type SlopeOf = Callable[[Node], np.ndarray | None]
"""A variable's derivative in each row; None if it has none."""

_DEPENDENT = 1e-9


class Basis(ABC):
    """The columns of one call. It learns what it needs from the training rows, and then codes any rows."""

    name: str
    """How the term is labelled: `s(x)`."""
    parts: tuple[str, ...] = ("",)
    """For each block of columns with an sd of its own, what follows the name in its label: `:f[a]`."""
    free: tuple[str, ...] = ()
    """The same for each part's first columns, if they have no penalty. They join the fixed effects."""

    @abstractmethod
    def __init__(self, call: Call, variables: Variables) -> None: ...

    @abstractmethod
    def columns(self, variables: Variables) -> list[np.ndarray]:
        """For each part, a matrix shaped (row, column)."""

    @abstractmethod
    def slopes(self, variables: Variables, slope_of: SlopeOf) -> list[np.ndarray]:
        """The derivatives of `columns`."""


def check_width(call: Call, rows: int, columns: int) -> None:
    """Every move of an sd factorises a dense matrix of this width."""
    if columns > MAX_PENALISED:
        raise ValueError(
            f"With {call} the formula has {columns:,} penalised columns, and the limit is {MAX_PENALISED:,}. "
            "Use a smaller basis, or fewer levels."
        )
    check_size(rows, columns, str(call))


@dataclass(frozen=True, eq=False)
class BasisLayout:
    """Where one call's columns go in its formula."""

    basis: Basis
    name: str
    """The basis's own, or `s(x).1` for a second of that name."""
    kept: tuple[tuple[int, ...], ...]
    """For each part, its free columns that the earlier fixed effects do not already span."""

    def added_to(self, arrays: FormulaArrays, matrices: Sequence[np.ndarray]) -> FormulaArrays:
        columns, terms, free, parts = list(arrays.columns), dict(arrays.terms), [arrays.X.T], []
        for suffix, kept, matrix in zip(self.basis.parts, self.kept, matrices, strict=True):
            labels = {j: self.name + self.basis.free[j] + suffix for j in kept}
            free.append(matrix.T[list(kept)])
            if kept:
                terms[self.name] = (*terms.get(self.name, ()), *range(len(columns), len(columns) + len(kept)))
            columns += labels.values()
            X = matrix[:, len(self.basis.free) :]
            parts.append(PenalisedArrays(self.name, suffix, X, labels, self.basis))
        X = np.ascontiguousarray(np.vstack(free)).T if any(self.kept) else arrays.X
        return replace(arrays, columns=tuple(columns), terms=terms, X=X, penalised=(*arrays.penalised, *parts))


def lay_out_bases(
    calls: Iterable[tuple[Call, type[Basis]]], variables: Variables, arrays: FormulaArrays
) -> tuple[tuple[BasisLayout, ...], FormulaArrays]:
    """Learn each call's basis, and add its columns to the training `arrays`."""
    layouts = []
    for call, learn in calls:
        basis, taken = learn(call, variables), {*(part.label for part in arrays.penalised), *arrays.terms}
        names = (f"{basis.name}.{i}" if i else basis.name for i in count())
        name = next(name for name in names if taken.isdisjoint(name + suffix for suffix in basis.parts))
        matrices, free = basis.columns(variables), len(basis.free)
        widths = [part.X.shape[1] for part in arrays.penalised] + [matrix.shape[1] - free for matrix in matrices]
        check_width(call, len(variables.index), sum(widths))
        is_new = _is_new(arrays.X, np.hstack([matrix[:, :free] for matrix in matrices]))
        kept = tuple(tuple(np.flatnonzero(own).tolist()) for own in is_new.reshape(len(matrices), free))
        layouts.append(BasisLayout(basis, name, kept))
        arrays = layouts[-1].added_to(arrays, matrices)
    return tuple(layouts), arrays


def _is_new(X: np.ndarray, added: np.ndarray) -> np.ndarray:
    """Which added columns lie outside the span of those before them. In `x + s(x)`, the line is there already."""
    (n, p), is_new = X.shape, np.ones(added.shape[1], bool)
    if len(is_new) and n > p + len(is_new):
        R = np.linalg.qr(np.hstack([X, added]), mode="r")
        R /= np.linalg.norm(R, axis=0) + 1e-300
        for j, column in enumerate(R.T[p:]):
            earlier = R[:, : p + j]
            is_new[j] = np.linalg.norm(column - earlier @ np.linalg.lstsq(earlier, column)[0]) > _DEPENDENT
    return is_new
