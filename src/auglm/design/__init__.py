"""Formulas and data frames in, labelled arrays out; and the grammar of claims about parameters."""

from auglm.design.arrays import INTERCEPT, GroupTerm, Predictor, Response, Rows
from auglm.design.build import ColumnUse, Design, Groups, build_design
from auglm.design.claims import evaluate, evaluate_claim
from auglm.design.labels import canonical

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
    "evaluate",
    "evaluate_claim",
]
