"""Formulas and data frames in, labelled arrays out."""

from auglm.formula.arrays import INTERCEPT, GroupTerm, Predictor, Response, Rows
from auglm.formula.build import ColumnUse, Design, Groups, build_design
from auglm.formula.labels import canonical
from auglm.formula.mistakes import checked_design

__all__ = [
    "INTERCEPT",
    "ColumnUse",
    "Design",
    "GroupTerm",
    "Groups",
    "Predictor",
    "Response",
    "Rows",
    "build_design",
    "canonical",
    "checked_design",
]
