"""Group terms: a code for each row and a narrow matrix, never a column for each level."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import pandas as pd

from auglm.formula.arrays import GroupArrays, RelatedLevels
from auglm.formula.disguises import refuse_lookalikes
from auglm.formula.factors import Factor, as_factor
from auglm.formula.labelled_matrices import LabelledMatrix
from auglm.formula.limits import check_size
from auglm.formula.matrices import MatrixCoding, lay_out
from auglm.formula.spellings import match_levels
from auglm.formula.terms import CovarianceBlock, Interaction, term_label
from auglm.formula.tree import label
from auglm.formula.variables import Variables, naming
from auglm.messages import unknown


@dataclass(frozen=True, eq=False)
class Grouping:
    """The levels of a grouping factor. For `g:h` they are the combinations that the training rows have."""

    factor: Interaction
    cells: tuple[Factor, ...]
    """For each variable of the factor, its value in each level."""
    levels: tuple[str, ...]

    def parts(self, variables: Variables) -> list[Factor]:
        """Each variable of the factor on new rows."""
        return [
            match_levels(as_factor(variables.column(node)), cell.levels, label(node))
            for node, cell in zip(self.factor, self.cells, strict=True)
        ]

    def locate(self, variables: Variables) -> tuple[np.ndarray, tuple[str, ...]]:
        """The codes of new rows, and the levels with the unseen ones appended."""
        if len(parts := self.parts(variables)) == 1:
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
    """The bars that share a grouping factor and a name. One whose levels are related shares them with no other."""

    name: str
    grouping: Grouping
    blocks: list[MatrixCoding]
    related: RelatedLevels | None = None

    def columns(self) -> tuple[str, ...]:
        return tuple(column for block in self.blocks for column in block.columns)

    def term(self, variables: Variables, codes: np.ndarray, levels: tuple[str, ...]) -> GroupArrays:
        columns, sizes = self.columns(), tuple(len(block.columns) for block in self.blocks)
        check_size(len(codes), len(columns), self.name)
        Z, start = np.empty((len(codes), len(columns))), 0
        for block, size in zip(self.blocks, sizes, strict=True):
            block.fill(Z[:, start : start + size], variables)
            start += size
        return GroupArrays(self.name, columns, sizes, levels, codes, Z, self.related)

    def on_new_rows(self, variables: Variables, one_new_group: bool) -> GroupArrays:
        known, related = self.grouping.levels, self.related
        if one_new_group:
            term = self.term(variables, np.full(len(variables.index), len(known)), (*known, _unused("new", known)))
        else:
            term = self.term(variables, *self.grouping.locate(variables))
        if not related or len(term.levels) == len(known):
            return term
        cells = [Factor(np.zeros(1, int), ("",))]
        if not one_new_group:
            examples = np.zeros(len(term.levels), int)
            examples[term.codes] = np.arange(len(term.codes))
            cells = [part.take(examples[len(known) :]) for part in self.grouping.parts(variables)]
        values, series = _values_and_series(cells)
        return replace(term, related=related._replace(values=related.values + values, series=related.series + series))


def lay_out_groups(
    bars: Sequence[CovarianceBlock], variables: Variables, taken: int, matrices: Mapping[str, LabelledMatrix]
) -> list[tuple[GroupLayout, np.ndarray]]:
    """Gather the bars into terms, each with the codes of the training rows."""
    groupings: dict[frozenset | Interaction, tuple[Grouping, np.ndarray]] = {}
    layouts: list[tuple[GroupLayout, np.ndarray]] = []
    for bar in bars:
        if (key := bar.factor if bar.relation else frozenset(bar.factor)) not in groupings:
            groupings[key] = _learn(bar.factor, variables)
        grouping, codes = groupings[key]
        block = lay_out(bar.effects, variables, taken)
        taken += len(block.columns)
        if bar.relation:
            layouts.append((_related(bar, block, grouping, matrices, [layout for layout, _ in layouts]), codes))
            continue
        for layout, _ in layouts:
            if layout.grouping is grouping and set(block.columns).isdisjoint(layout.columns()):
                layout.blocks.append(block)
                break
        else:
            name = _unused(term_label(grouping.factor), [layout.name for layout, _ in layouts])
            layouts.append((GroupLayout(name, grouping, [block]), codes))
    return layouts


def _related(
    bar: CovarianceBlock, block: MatrixCoding, grouping: Grouping, matrices: Mapping[str, LabelledMatrix],
    earlier: Sequence[GroupLayout],
) -> GroupLayout:  # fmt: skip
    """A matrix adds the levels that it has and the data lack."""
    relation, variable, matrix = bar.relation, label(bar.factor[-1]), None
    assert relation
    if len(block.columns) > 1:
        raise ValueError(
            f"{bar} has {len(block.columns)} columns before the bar, but {relation.call.function}() takes one. Give "
            f"each a term of its own, as in (1 | {relation.call}) + (0 + x | {relation.call})."
        )
    if relation.matrix is not None:
        if relation.matrix not in matrices:
            remedy = "" if matrices else f"Pass it as Model(..., matrices={{{relation.matrix!r}: frame}})."
            raise unknown("matrix", relation.matrix, matrices, remedy)
        with naming(relation.call):
            matrix, levels, _ = matrices[relation.matrix].over(grouping.levels, relation.matrix, variable)
        grouping = Grouping(grouping.factor, (Factor(np.arange(len(levels)), levels),), levels)
    name = _unused(variable, [layout.name for layout in earlier])
    rivals = (one for one in earlier if variable in (one.name, one.related and one.related.label))
    shown = name if any(block.columns[0] in one.columns() for one in rivals) else variable
    return GroupLayout(
        name, grouping, [block], RelatedLevels(relation, shown, *_values_and_series(grouping.cells), matrix)
    )


def _values_and_series(cells: Sequence[Factor]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    values = tuple(cells[-1].labels())
    return values, tuple(cells[0].labels()) if len(cells) > 1 else ("",) * len(values)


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
