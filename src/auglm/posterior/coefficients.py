"""Each level's coefficients: the fixed ones plus its own effects."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from auglm.messages import unknown
from auglm.posterior.estimability import marked, prior_decides
from auglm.posterior.grid import FEWER_CELLS
from auglm.posterior.limits import room_for
from auglm.posterior.parameters import Parameters
from auglm.posterior.tables import Table, crossed
from auglm.specification.specification import Posterior, Specification


class Effects(NamedTuple):
    """The effects that one grouping factor has in all formulas."""

    factor: str
    levels: tuple[str, ...]
    columns: dict[str, np.ndarray]
    """By the label of the coefficient that they add to, each shaped (level, chain, draw)."""

    @classmethod
    def of(cls, specification: Specification, posterior: Posterior, factor: str | None) -> Effects:
        """By default, those of the first factor."""
        factors = dict.fromkeys(term.factor for term in specification.terms if term.factor)
        if not factors:
            raise ValueError("The model has no group terms, such as (1 | group).")
        factor = next(iter(factors)) if factor is None else factor
        if not isinstance(factor, str) or factor not in factors:
            raise unknown("group", factor, factors)
        columns = {}
        for predictor in specification.predictors:
            for term in predictor.terms:
                if term.factor == factor:
                    variable = next(variable for variable in term.variables if variable.role == "effects")
                    levels, names = variable.coords.values()
                    for name, draws in zip(names, posterior[variable.name].transpose(3, 2, 0, 1), strict=True):
                        columns[predictor.parameter.prefix + name] = draws
        return cls(factor, levels, columns)


def _fixed_labels(specification: Specification, factor: str) -> Iterator[str]:
    for predictor in specification.predictors:
        if any(term.factor == factor for term in predictor.terms):
            yield from (predictor.parameter.prefix + name for name in predictor.design(specification.rows).columns)


def level_coefficients(specification: Specification, posterior: Posterior, factor: str | None, prob: float) -> Table:
    """A row for each level and each coefficient of the formulas that have the factor, as lme4's `coef` has a cell."""
    factor, levels, columns = Effects.of(specification, posterior, factor)
    fixed = list(_fixed_labels(specification, factor))
    labels = list(dict.fromkeys([*fixed, *columns]))

    def summed(draws: Posterior) -> np.ndarray:
        parameters, own = Parameters(specification, draws), Effects.of(specification, draws, factor).columns
        out = room_for(math.prod(parameters.shape), len(levels) * len(labels), remedy=FEWER_CELLS)
        out = out.reshape(len(levels), len(labels), *parameters.shape)
        for j, label in enumerate(labels):
            out[:, j] = own.get(label, 0) + (parameters[label] if label in fixed else 0)
        return out.reshape(-1, *parameters.shape)

    index = crossed(pd.Index(levels, name=factor), pd.Index(labels, name="coefficient"))
    undecided = prior_decides(specification, posterior, lambda draws: summed(draws).reshape(len(index), -1))
    return marked(Table.describing(summed(posterior), index, prob), undecided)
