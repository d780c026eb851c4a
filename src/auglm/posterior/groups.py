"""What `groups=` says about each grouping factor, and the rows that this makes of some data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, get_args

import pandas as pd

from auglm.formula import Design, FormulaArrays, Rows
from auglm.formula.roles import columns_by_factor
from auglm.messages import unknown

Treatment = Literal["known", "new", "none", "average"]
type GroupChoice = Treatment | Mapping[str, Treatment]


class Treatments:
    """One treatment for each grouping factor.

    A key of a dict is a factor, or a column of some: `"id"` covers `site:id`. Factors that no key covers are "known".
    """

    def __init__(self, design: Design, groups: GroupChoice) -> None:
        self.design, self.columns = design, columns_by_factor(design)
        for value in groups.values() if isinstance(groups, Mapping) else [groups]:
            if not isinstance(value, str) or value not in get_args(Treatment):
                raise unknown("value of groups,", value, get_args(Treatment))
        given = dict(groups) if isinstance(groups, Mapping) else dict.fromkeys(self.columns, groups)
        for key in given.keys() - (keys := dict.fromkeys([*self.columns, *design.uses.groups])).keys():
            raise unknown("group", key, keys)
        self.by_factor: dict[str, str] = {}
        for factor, columns in self.columns.items():
            inherited = {given.get(column, "known") for column in columns} - {"known"}
            if factor not in given and len(inherited) > 1:
                raise ValueError(
                    f"groups treats the columns of {factor!r} in different ways. Give it a key of its own."
                )
            self.by_factor[factor] = given.get(factor) or next(iter(inherited), "known")

    def factors(self, *treatments: str) -> frozenset[str]:
        return frozenset(factor for factor, own in self.by_factor.items() if own in treatments)

    @property
    def coding(self) -> Literal["known", "new", "none"]:
        """The one treatment that reads every column that these do."""
        return "known" if self.factors("known") else "new" if self.factors("new", "average") else "none"

    @property
    def needed(self) -> list[str]:
        """The data columns that are read."""
        uses, labels = self.design.uses, [c for factor in sorted(self.factors("known")) for c in self.columns[factor]]
        return list(dict.fromkeys([*uses.fixed, *uses.offsets, *uses.slopes * (self.coding != "none"), *labels]))

    def filled(self, frame: pd.DataFrame) -> pd.DataFrame:
        """With a stand-in for each group column that `coding` reads and these treatments do not."""
        unread = set(self.design.uses.groups).difference(self.needed) if self.coding == "known" else ()
        return with_values(frame, {name: self.design.frame[name].iloc[0] for name in unread})

    def rows(self, frame: pd.DataFrame) -> Rows:
        """From complete rows. To the design, a factor that is averaged over has one new level."""
        rows, unseen = self.design.new_rows(self.filled(frame), self.coding), self.factors("new", "average")
        new = self.design.new_rows(frame, "new") if unseen and self.coding == "known" else rows

        def chosen(coded: FormulaArrays, as_new: FormulaArrays) -> FormulaArrays:
            terms = (b if a.name in unseen else a for a, b in zip(coded.groups, as_new.groups, strict=True))
            return replace(coded, groups=tuple(term for term in terms if self.by_factor[term.name] != "none"))

        others = {name: chosen(coded, new.others[name]) for name, coded in rows.others.items()}
        return replace(rows, mean=chosen(rows.mean, new.mean), others=others)


def with_values(frame: pd.DataFrame, settings: Mapping[str, object]) -> pd.DataFrame:
    """Each setting is a value for all rows, or a function of the column."""
    changed = frame.copy(deep=False)
    for name, value in settings.items():
        changed[name] = value(frame[name]) if callable(value) else value
    return changed
