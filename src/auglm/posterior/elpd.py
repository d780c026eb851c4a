"""Cross-validation results as ArviZ's own objects, and comparisons of them."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats import compare
from arviz_stats.utils import ELPDData, ELPDDataLOO, ELPDDataLOOKFold

from auglm.messages import offending_rows
from auglm.posterior.datatree import by_row
from auglm.posterior.parameters import Parameters
from auglm.posterior.pointwise import leave_one_out
from auglm.specification.specification import ROW, Specification


def _totals(specification: Specification, without: np.ndarray, within: np.ndarray, draws: int) -> dict[str, Any]:
    pointwise = by_row(without, "elpd_i", specification)
    with np.errstate(invalid="ignore"):
        error = float(np.sqrt(len(without) * without.var(ddof=1)))
    return {
        "elpd": float(without.sum()),
        "se": error,
        "p": float((within - without).sum()),
        "n_samples": draws,
        "n_data_points": len(without),
        "scale": "log",
        "elpd_i": pointwise.assign_coords(observed=(ROW, specification.outcome.y.copy())),
    }


def loo(parameters: Parameters) -> ELPDDataLOO:
    specification, draws = parameters.specification, parameters.shape[0] * parameters.shape[1]
    without, within, k = leave_one_out(parameters)
    good_k = float(min(1 - 1 / np.log10(draws), 0.7))
    if (bad := k > good_k).any():
        warnings.warn(
            f"Pareto k is over {good_k:.2f} in {offending_rows(bad, specification.rows.index, k.round(2))}. Such rows "
            "move the posterior too far for importance sampling, so loo() may be too hopeful. Use model.kfold().",
            stacklevel=3,
        )
    totals = _totals(specification, without, within, draws)
    return ELPDDataLOO(**totals, warning=bool(bad.any()), good_k=good_k, pareto_k=by_row(k, "pareto_k", specification))


def kfold_result(
    specification: Specification, without: np.ndarray, within: np.ndarray, draws: int, folds: np.ndarray, warning: bool
) -> ELPDDataLOOKFold:
    totals = _totals(specification, without, within, draws)
    totals["elpd_i"] = totals["elpd_i"].assign_coords(fold=(ROW, folds))
    totals["good_k"] = None
    p_i = by_row(within - without, "p_kfold_i", specification)
    return ELPDDataLOOKFold(**totals, warning=warning, n_folds=int(folds.max()) + 1, p_kfold_i=p_i)


def compare_results(results: Mapping[str, Any], method: str) -> pd.DataFrame:
    """ArviZ's comparison, once the results are known to be about the same responses in the same order."""
    first = next(iter(results))
    for name, result in results.items():
        if not isinstance(result, ELPDData) or result.elpd_i is None:
            raise ValueError(f"{name!r} must be a Fit or the result of loo() or kfold(), not {type(result).__name__}.")
        if result.n_data_points != results[first].n_data_points:
            raise ValueError(
                f"{first!r} has {results[first].n_data_points:,} rows and {name!r} has {result.n_data_points:,}. "
                "Fit the models to the same rows; a missing value in a predictor drops its row from one model only."
            )
        a, b = (one.elpd_i.coords.get("observed") for one in (results[first], result))
        if a is not None and b is not None and not np.array_equal(a, b):
            raise ValueError(
                f"{first!r} and {name!r} do not have the same response in the same rows, so their densities cannot be "
                "compared. For a model of log(y), use y with family='lognormal'."
            )
    return compare(dict(results), method=method, round_to="none")
