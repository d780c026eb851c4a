"""K-fold cross-validation: one task for each fold, on any executor."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from arviz_stats.utils import ELPDDataLOOKFold

from auglm import plan
from auglm.messages import offending_rows, require_count, unknown
from auglm.numerics.blas import single_threaded_blas
from auglm.posterior.diagnostics import ConvergenceWarning, convergence_problems
from auglm.posterior.elpd import kfold_result
from auglm.posterior.pointwise import log_predictive_density
from auglm.posterior.predictors import LinearPredictors
from auglm.progress import Bar
from auglm.settings import Settings, seed_sequence
from auglm.specification.specification import Specification


class _Score(NamedTuple):
    log_densities: np.ndarray
    problems: str | None


def cross_validate(
    specification: Specification, k: int, groups: Any, sampler: str, settings: Settings, is_seeded: bool
) -> ELPDDataLOOKFold:
    """One more task fits all the rows, which gives the effective number of parameters.

    Without a seed the folds depend only on the rows, so that any two models of them can be compared.
    """
    sampler, rng = plan.check(specification, sampler, settings), np.random.default_rng(settings.seed)
    copies, dealer = specification.outcome.copies, rng if is_seeded else np.random.default_rng(0)
    by_copy = groups is None and (copies != 1).any()
    folds = _deal_copies(copies, k, dealer) if by_copy else assign_folds(_units(specification, groups), k, dealer)
    executor = settings.executor
    inner = replace(settings, executor=None, progressbar=False, cores=1 if executor else settings.cores)
    score = partial(_score, specification, folds, sampler, inner)
    scores, draws = [], settings.chains * settings.draws
    with Bar(settings.progressbar) as bar:
        bar.begin("Cross-validating", (k + 1) * draws)
        for done in (executor.map if executor else map)(score, range(k + 1), rng.integers(2**63, size=k + 1).tolist()):
            scores.append(done)
            bar.update(draws)

    without = np.zeros(len(copies))
    for fold in range(k):
        rows = np.flatnonzero(share := _held_out(specification, folds, fold))
        without[rows] += share[rows] * scores[fold].log_densities
    if problems := [done.problems for done in scores if done.problems]:
        message = f"{len(problems)} of the {k + 1} fits have not converged. In the first: {problems[0]}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    result = kfold_result(
        specification,
        without,
        scores[k].log_densities,
        draws,
        folds.argmax(axis=0) if by_copy else folds,
        bool(problems),
    )
    result.n_folds = k
    return result


def _deal_copies(copies: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """How many of each row's copies are in each fold, shaped (fold, row), as if repeated rows were dealt out."""
    require_count("k", k, least=2)
    left = copies.astype(np.int64)
    if k > left.sum():
        raise ValueError(f"k is {k}, but the weights count only {left.sum():,} rows.")
    folds = np.empty((k, len(left)), np.int64)
    for fold in range(k):
        folds[fold] = rng.multivariate_hypergeometric(left, int(left.sum()) // (k - fold))
        left -= folds[fold]
    return folds


def _held_out(specification: Specification, folds: np.ndarray, fold: int) -> np.ndarray:
    """The share of each row that is in this fold."""
    if folds.ndim == 1:
        return 1.0 * (folds == fold)
    return folds[fold : fold + 1].sum(axis=0) / np.maximum(specification.outcome.copies, 1)


def _score(
    specification: Specification, folds: np.ndarray, sampler: str, settings: Settings, fold: int, seed: int
) -> _Score:
    """Fit the other folds and score this one; for a fold with no rows, fit and score them all.

    It changes none of its arguments, so it gives the same result if its worker is lost and it runs again.
    """
    share, outcome = _held_out(specification, folds, fold), specification.outcome
    rest = outcome.with_weights(np.round(outcome.weights * (1 - share))) if folds.ndim > 1 else outcome
    training = replace(specification, outcome=rest).take(np.flatnonzero(share < 1))
    scored = replace(specification, outcome=outcome.one_copy())
    scored = scored.take(np.flatnonzero(share)) if share.any() else scored
    run = plan.run(training, sampler, replace(settings, seed=seed_sequence(seed)))
    if settings.were_cut_short(run.posterior):
        raise KeyboardInterrupt  # the sampler kept what it had, but the user wants the whole job to stop
    with single_threaded_blas():
        predictors = LinearPredictors(specification, run.posterior, scored.rows)
        log_densities = log_predictive_density(specification.family, predictors, scored.outcome)
    return _Score(log_densities, convergence_problems(training, run))


def _units(specification: Specification, groups: Any) -> np.ndarray:
    """A code for each row; rows with the same code are held out together."""
    rows = specification.rows
    if groups is None:
        return np.arange(len(rows))
    if isinstance(groups, str):
        frame = specification.design.frame
        named = {term.name: term.codes for design in (rows.mean, *rows.others.values()) for term in design.groups}
        if groups not in named and groups not in frame:
            error = unknown("group", groups, dict.fromkeys([*named, *frame]))
            raise ValueError(f"{error} For a column that the model does not use, pass groups=data[{groups!r}].")
        groups = named[groups] if groups in named else frame[groups]
    if isinstance(groups, pd.Series) and not groups.index.equals(rows.index):
        if not groups.index.is_unique:
            raise ValueError("The index of groups has duplicates, so it cannot be matched to the model's rows.")
        groups = groups.reindex(rows.index)
    if np.shape(groups) != (len(rows),):
        raise ValueError(f"groups must be a column's name, or a label for each of the model's {len(rows):,} rows.")
    codes = pd.factorize(np.asarray(groups))[0]
    if (codes < 0).any():
        raise ValueError(f"groups has no label for {offending_rows(codes < 0, rows.index)}.")
    return codes


def assign_folds(units: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold. Units are dealt out in a random order, the largest first, each to the emptiest fold."""
    require_count("k", k, least=2)
    sizes = np.bincount(units)
    if k > len(sizes):
        raise ValueError(f"k is {k}, but there are only {len(sizes):,} {'groups' if sizes.max() > 1 else 'rows'}.")
    order = rng.permutation(len(sizes))
    if sizes.min() == sizes.max():
        return (order % k)[units]
    folds, filled = np.empty(len(sizes), int), np.zeros(k, int)
    for unit in order[np.argsort(-sizes[order], kind="stable")]:
        folds[unit] = fold = filled.argmin()
        filled[fold] += sizes[unit]
    return folds[units]
