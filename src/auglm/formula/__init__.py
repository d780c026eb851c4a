"""Formulas and data frames in, labelled arrays out."""

from auglm.formula.arrays import INTERCEPT, FormulaArrays, GroupArrays, Response, Rows
from auglm.formula.build import ColumnUse, Design, Groups, build_design
from auglm.formula.labels import canonical
from auglm.formula.mistakes import checked_design

__all__ = [
    "INTERCEPT",
    "ColumnUse",
    "Design",
    "GroupArrays",
    "Groups",
    "FormulaArrays",
    "Response",
    "Rows",
    "build_design",
    "canonical",
    "checked_design",
]
