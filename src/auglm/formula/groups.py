"""Group terms: a code for each row and a narrow matrix, never a column for each level."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
import pandas as pd

from auglm.formula.arrays import GroupArrays
from auglm.formula.disguises import refuse_lookalikes
from auglm.formula.factors import Factor, as_factor
from auglm.formula.limits import check_size
from auglm.formula.matrices import MatrixCoding, lay_out
from auglm.formula.spellings import match_levels
from auglm.formula.terms import CovarianceBlock, Interaction, term_label
from auglm.formula.tree import label
from auglm.formula.variables import Variables


@dataclass(frozen=True, eq=False)
class Grouping:
    """The levels of a grouping factor. For `g:h` they are the combinations that the training rows have."""

    factor: Interaction
    cells: tuple[Factor, ...]
    """For each variable of the factor, its value in each level."""
    levels: tuple[str, ...]

    def locate(self, variables: Variables) -> tuple[np.ndarray, tuple[str, ...]]:
        """The codes of new rows, and the levels with the unseen ones appended."""
        parts = [
            match_levels(as_factor(variables.column(node)), cell.levels, label(node))
            for node, cell in zip(self.factor, self.cells, strict=True)
        ]
        if len(parts) == 1:
            return parts[0].codes.copy(), parts[0].levels
        known = len(self.levels)
        stacked = [
            Factor(np.concatenate([cell.codes, part.codes]), part.levels)
            for cell, part in zip(self.cells, parts, strict=True)
        ]
        codes, cells = _cross(stacked)
        position = np.full(len(cells[0].codes), -1)
        position[codes[:known]] = np.arange(known)
        unseen = np.flatnonzero(position < 0)
        labels = _cell_labels([cell.take(unseen) for cell in cells], taken=set(self.levels) if len(unseen) else ())
        order = sorted(range(len(labels)), key=labels.__getitem__)
        position[unseen[order]] = known + np.arange(len(unseen))
        return position[codes[known:]], (*self.levels, *(labels[i] for i in order))


@dataclass(frozen=True, eq=False)
class GroupLayout:
    """The bars that share a grouping factor and a name."""

    name: str
    grouping: Grouping
    blocks: list[MatrixCoding]

    def columns(self) -> tuple[str, ...]:
        return tuple(column for block in self.blocks for column in block.columns)

    def term(self, variables: Variables, codes: np.ndarray, levels: tuple[str, ...]) -> GroupArrays:
        columns, sizes = self.columns(), tuple(len(block.columns) for block in self.blocks)
        check_size(len(codes), len(columns), self.name)
        Z, start = np.empty((len(codes), len(columns))), 0
        for block, size in zip(self.blocks, sizes, strict=True):
            block.fill(Z[:, start : start + size], variables)
            start += size
        return GroupArrays(self.name, columns, sizes, levels, codes, Z)

    def on_new_rows(self, variables: Variables, one_new_group: bool) -> GroupArrays:
        if not one_new_group:
            return self.term(variables, *self.grouping.locate(variables))
        levels = self.grouping.levels
        return self.term(variables, np.full(len(variables.index), len(levels)), (*levels, _unused("new", levels)))


def lay_out_groups(
    bars: Sequence[CovarianceBlock], variables: Variables, taken: int
) -> list[tuple[GroupLayout, np.ndarray]]:
    """Gather the bars into terms, each with the codes of the training rows."""
    groupings: dict[frozenset, tuple[Grouping, np.ndarray]] = {}
    layouts: list[tuple[GroupLayout, np.ndarray]] = []
    for bar in bars:
        if (key := frozenset(bar.factor)) not in groupings:
            groupings[key] = _learn(bar.factor, variables)
        grouping, codes = groupings[key]
        block = lay_out(bar.effects, variables, taken)
        taken += len(block.columns)
        for layout, _ in layouts:
            if layout.grouping is grouping and set(block.columns).isdisjoint(layout.columns()):
                layout.blocks.append(block)
                break
        else:
            name = _unused(term_label(grouping.factor), [layout.name for layout, _ in layouts])
            layouts.append((GroupLayout(name, grouping, [block]), codes))
    return layouts


def _unused(name: str, taken: Collection[str]) -> str:
    """`g`, or else `g.1`, `g.2`, ..."""
    return next(text for i in count() if (text := f"{name}.{i}" if i else name) not in taken)


def _learn(factor: Interaction, variables: Variables) -> tuple[Grouping, np.ndarray]:
    parts = [as_factor(variables.column(node)).used() for node in factor]
    for part, node in zip(parts, factor, strict=True):
        refuse_lookalikes(part, node)
    if len(parts) == 1:
        codes, levels = parts[0].codes.copy(), parts[0].levels
        cells = [Factor(np.arange(len(levels)), levels)]
    else:
        codes, cells = _cross(parts)
        levels = _cell_labels(cells)
    if len(levels) < 2:
        raise ValueError(
            f"The grouping factor {term_label(factor)!r} has only one level ({levels[0]!r}) in the rows used. "
            "Remove the group term."
        )
    return Grouping(factor, tuple(cells), levels), codes


def _cross(parts: Sequence[Factor]) -> tuple[np.ndarray, list[Factor]]:
    """Number the combinations that occur, in sorted order, and give each part's value in each of them."""
    codes = parts[0].codes
    for part in parts[1:]:
        codes, _ = pd.factorize(codes.astype(np.int64) * len(part.levels) + part.codes, sort=True)
    example = np.empty(codes.max() + 1, np.intp)
    example[codes] = np.arange(len(codes))
    return codes, [part.take(example) for part in parts]


def _cell_labels(cells: Sequence[Factor], taken: Collection[str] = ()) -> tuple[str, ...]:
    parts = [cell.labels().tolist() for cell in cells]
    labels = tuple(map(":".join, zip(*parts, strict=True)))
    has_colon = any(":" in level for cell in cells for level in cell.levels)
    if has_colon and len({*labels, *taken}) < len(labels) + len(taken):  # "a:b" with "c", and "a" with "b:c"
        return tuple(":".join(map(repr, cell)) for cell in zip(*parts, strict=True))
    return labels
