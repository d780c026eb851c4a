"""Odds, rate, hazard and mean ratios."""

import warnings
from dataclasses import replace

import numpy as np

from auglm.formula import INTERCEPT, FormulaArrays
from auglm.formula.roles import columns_by_term
from auglm.messages import listing, unknown
from auglm.posterior.averages import Averages
from auglm.posterior.estimability import marked, prior_decides
from auglm.posterior.parameters import Parameters
from auglm.posterior.predict import Prediction, Target, thinned
from auglm.posterior.tables import Table
from auglm.specification.specification import Posterior, Specification
from auglm.terms.span import Span


def ratios(specification: Specification, posterior: Posterior, prob: float, kind: str | None = None) -> Table:
    family, design = specification.family, specification.rows.mean
    if not (ratio := family.ratio):
        raise ValueError(
            f"Under the {family.link.name} link, exp(coefficient) is not a ratio of odds or rates. "
            "Use marginal_effects() or contrast() for effects on the response."
        )
    if kind not in (None, ratio, "hazard"):
        raise unknown("kind of ratio", kind, dict.fromkeys([ratio, "hazard"]))
    if (converted := kind not in (None, ratio)) and specification.rows.others:
        raise ValueError("Hazards are proportional only if the family's other parameters have no formula.")
    constants = [predictor.parameter.name for predictor in specification.predictors if predictor.is_constant]
    baselines = _baselines(design)
    shared = _columns_in_other_parts_of_the_mean(specification, posterior) if ratio in ("rate", "mean") else set()
    uses = columns_by_term(specification.design)
    through_both = [term for term in uses if shared.intersection(uses[term])]
    steps = {
        j: _step(specification, term, j, baselines[j])
        for term in through_both
        for j in design.terms[term]
        if j in baselines
    }
    if left_out := [design.columns[j] for j, step in steps.items() if step is None]:
        message = (
            f"{listing(left_out)}: no one ratio of means describes this, since another formula has the same column "
            "and moves the mean too. Use contrast()."
        )
        if len(left_out) == len(baselines):
            raise ValueError(message)
        warnings.warn(message, stacklevel=3)
    if not baselines:
        raise ValueError("The model has no slopes, so it has no ratios.")
    prefixes = [c.parameter.prefix for c in specification.predictors if c.parameter.is_main]
    averages = Averages(specification, posterior, np.random.default_rng(0))

    def log_ratios(draws: Posterior) -> dict[str, np.ndarray]:
        parameters, found = Parameters(specification, draws), {}
        for prefix in prefixes:
            for j, baseline in baselines.items():
                labels = [prefix + design.columns[k] for k in (j, baseline) if k is not None]
                if step := steps.get(j):
                    value = np.log(averages.mean(draws, step[0]) / averages.mean(draws, step[1]))
                elif j in steps:
                    continue
                else:
                    value = parameters[labels[0]] - sum(parameters[label] for label in labels[1:])
                found[" / ".join(labels)] = value.ravel()
        if converted:
            others = [draws[name].ravel() for name in constants]
            return {label: family.log_hazard_ratio(value, others) for label, value in found.items()}
        return found

    found, chains = log_ratios(posterior), len(next(iter(posterior.values())))
    with np.errstate(over="ignore"):
        values = np.exp(family.link.ratio_sign * np.array(list(found.values())))
        table = Table.describing(values.reshape(len(found), chains, -1), list(found), prob)
    table.columns.name = f"{kind or ratio} ratio"
    return marked(table, prior_decides(specification, posterior, lambda d: np.array(list(log_ratios(d).values()))))


def _baselines(design: FormulaArrays) -> dict[int, int | None]:
    """The columns that give a ratio, each with the column that it is set against, if any.

    Columns that add up to one, as in `0 + f`, are levels and not changes, so they are set against their first.
    """
    found: dict[int, int | None] = {j: None for j, name in enumerate(design.columns) if name != INTERCEPT}
    candidates = [list(columns) for columns in design.terms.values() if len(columns) > 1]
    if found and INTERCEPT not in design.columns:  # indicators that the user made
        candidates.append(np.flatnonzero(np.isclose(Span.of(design.X).nearest_constant[0], 1)).tolist())
    for columns in candidates:
        if set(columns) <= found.keys() and np.allclose(sum(design.X[:, j] for j in columns), 1):
            first = next(j for j in columns if design.X[:, j].any())
            found |= dict.fromkeys(columns, first)
            del found[first]
    of_curves = {
        label for part in design.penalised for label in part.free.values()
    }  # such a line means nothing by itself
    return {j: baseline for j, baseline in found.items() if design.columns[j] not in of_curves}


def _columns_in_other_parts_of_the_mean(specification: Specification, posterior: Posterior) -> set[str]:
    """The data columns of each later formula that moves the mean, as one for extra zeros does."""
    row, few, found = specification.rows.take(slice(1)), thinned(posterior, 4), set()
    for name, other in row.others.items():
        moved = replace(row, others=row.others | {name: replace(other, offset=other.offset + 1)})
        before, after = (
            Prediction(specification, few, Target(rows), "mean", np.random.default_rng(0)).whole()
            for rows in (row, moved)
        )
        if not np.array_equal(before, after):
            uses = specification.design.uses_of(name)
            found |= {*uses.fixed, *uses.slopes, *uses.offsets}
    return found


def _step(specification: Specification, term: str, j: int, baseline: int | None) -> tuple[dict, dict] | None:
    """The two settings of the data that raise column j by one and change no other term, if there are such."""
    design, uses = specification.rows.mean, columns_by_term(specification.design)
    name, *more = uses.pop(term)
    if more or any(name in columns for columns in uses.values()):
        return None
    values, x, block = specification.design.frame[name], design.X[:, j], design.X[:, design.terms[term]]
    if np.isin(block, (0, 1)).all():
        at_baseline = ~block.any(axis=1) if baseline is None else design.X[:, baseline] == 1
        first, second = values[x == 1].unique(), values[at_baseline].unique()
        return ({name: first[0]}, {name: second[0]}) if len(first) == len(second) == 1 else None
    if block.shape[1] > 1 or values.dtype.kind != "f" or abs(correlation := np.corrcoef(x, values)[0, 1]) < 1 - 1e-12:
        return None
    step = np.sign(correlation) * np.ptp(values) / np.ptp(x)
    return {name: lambda column: column + step}, {}
