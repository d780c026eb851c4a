"""Cross-validation results as ArviZ's own objects, and comparisons of them."""

import warnings
from collections.abc import Mapping
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats import compare
from arviz_stats.utils import ELPDData, ELPDDataLOO, ELPDDataLOOKFold

from auglm.formula.additions import are_whole
from auglm.messages import offending_rows
from auglm.numerics.psis import largest_reliable_k
from auglm.posterior.datatree import by_row
from auglm.posterior.pairing import Scored, by_label, pair_rows
from auglm.posterior.parameters import Parameters
from auglm.posterior.pointwise import leave_one_out
from auglm.posterior.tables import Table
from auglm.specification.specification import ROW, Specification

_MOST_COPIES = 10**7


def _totals(specification: Specification, without: np.ndarray, within: np.ndarray, draws: int) -> dict[str, Any]:
    """From the values for one copy of each row."""
    outcome, copies = specification.outcome, specification.outcome.copies
    pointwise, n = by_row(copies * without, "elpd_i", specification), copies.sum()
    if outcome.additions.weights is not None:
        pointwise = pointwise.assign_coords(weight=(ROW, outcome.weights.copy()))
    if outcome.is_censored.any():
        pointwise = pointwise.assign_coords(censored=(ROW, outcome.is_censored))
    with np.errstate(invalid="ignore"):
        error = float(np.sqrt(n / (n - 1) * copies @ (without - copies @ without / n) ** 2))
    return {
        "elpd": float(copies @ without),
        "se": error,
        "p": float(copies @ (within - without)),
        "n_samples": draws,
        "n_data_points": len(without),
        "scale": "log",
        "elpd_i": pointwise.assign_coords(observed=(ROW, specification.outcome.y.copy())),
    }


def loo(parameters: Parameters) -> ELPDDataLOO:
    specification, draws = parameters.specification, parameters.shape[0] * parameters.shape[1]
    without, within, k = leave_one_out(parameters)
    good_k, totals = largest_reliable_k(draws), _totals(specification, without, within, draws)
    pareto_k = by_row(k, "pareto_k", specification)
    result = ELPDDataLOO(**totals, warning=bool((k > good_k).any()), good_k=good_k, pareto_k=pareto_k)
    result.scored = Scored.of(specification)  # type: ignore[attr-defined]
    return result


def warn_of_pareto_k(result: ELPDData, model: str | None = None) -> None:
    if result.pareto_k is None or not (bad := (k := result.pareto_k.to_numpy().ravel()) > result.good_k).any():
        return
    where = offending_rows(bad, _labels(result), k.round(2)) + ("" if model is None else f" of {model!r}")
    warnings.warn(
        f"Pareto k is over {result.good_k:.2f} in {where}. Such rows move the posterior too far for importance "
        "sampling, so loo() may be too hopeful. Use model.kfold().",
        skip_file_prefixes=(str(Path(__file__).parents[1]),),
        stacklevel=2,
    )


def kfold_result(
    specification: Specification, without: np.ndarray, within: np.ndarray, draws: int, folds: np.ndarray, warning: bool
) -> ELPDDataLOOKFold:
    totals = _totals(specification, without, within, draws)
    totals["elpd_i"] = totals["elpd_i"].assign_coords(fold=(ROW, folds))
    totals["good_k"] = None
    p_i = by_row(specification.outcome.copies * (within - without), "p_kfold_i", specification)
    result = ELPDDataLOOKFold(**totals, warning=warning, n_folds=int(folds.max()) + 1, p_kfold_i=p_i)
    result.scored = Scored.of(specification)  # type: ignore[attr-defined]
    return result


def compare_results(results: Mapping[str, Any], method: str) -> pd.DataFrame:
    """ArviZ's comparison, which pairs rows by position, once each result has its rows in the order of the first."""
    first, paired, folds = next(iter(results)), {}, {}
    for name, result in results.items():
        if not isinstance(result, ELPDData) or result.elpd_i is None:
            raise ValueError(f"{name!r} must be a Fit or the result of loo() or kfold(), not {type(result).__name__}.")
        if result.n_data_points != results[first].n_data_points:
            raise ValueError(
                f"{first!r} has {results[first].n_data_points:,} rows and {name!r} has {result.n_data_points:,}. "
                "Fit the models to the same rows; a missing value in a predictor drops its row from one model only."
            )
        paired[name] = copy(result)
        if (order := _order(results[first], result, f"{first!r} and {name!r}")) is not None:
            paired[name].elpd_i = result.elpd_i[order]
        for coordinate, usual, what in (("weight", 1, "weights"), ("censored", 0, "censoring")):
            a, b = (
                np.sort(r.elpd_i.coords.get(coordinate, np.full(r.elpd_i.size, usual)))
                for r in (result, results[first])
            )
            if not np.allclose(a, b):
                raise ValueError(f"{first!r} and {name!r} do not have the same {what}, so their scores do not compare.")
        if "fold" in result.elpd_i.coords:
            folds[name] = pd.factorize(paired[name].elpd_i["fold"].to_numpy())[0]
            if not np.array_equal(folds[name], folds[other := next(iter(folds))]):
                raise ValueError(
                    f"{other!r} and {name!r} were cross-validated on different folds. Give kfold() the same k, groups "
                    "and random_seed, with the rows in the same order."
                )
    for name, result in results.items():
        warn_of_pareto_k(result, name)
    return Table(compare({name: _by_copy(result) for name, result in paired.items()}, method=method, round_to="none"))


def _by_copy(result: ELPDData) -> ELPDData:
    """With an entry for each copy of a weighted row, since the errors of differences depend on how many there are."""
    if "weight" in result.elpd_i.coords and are_whole(weights := result.elpd_i["weight"].to_numpy()):
        if weights.sum() > _MOST_COPIES:
            raise ValueError(f"compare() takes weights that add up to {_MOST_COPIES:,} at most. Compare loo().elpd.")
        rows = np.repeat(np.arange(len(weights)), weights.astype(int))
        result.elpd_i = (result.elpd_i[rows] / weights[rows]).assign_coords({ROW: np.arange(len(rows))})
        result.n_data_points = len(rows)
    return result


def _labels(result: ELPDData) -> pd.Index:
    pointwise = result.elpd_i
    return pointwise.get_index(pointwise.dims[0]) if pointwise.ndim == 1 else pd.RangeIndex(pointwise.size)


def _order(first: ELPDData, second: ELPDData, both: str) -> np.ndarray | None:
    if hasattr(first, "scored") and hasattr(second, "scored"):
        return pair_rows(first.scored, second.scored, both)
    return by_label(_labels(first), _labels(second)) if second.elpd_i.ndim == 1 else None  # one is ArviZ's own
