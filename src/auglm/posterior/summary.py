"""Tables about parameters: the summary, hypotheses, and odds or rate ratios."""

from collections.abc import Sequence

import numpy as np

from auglm.formula import INTERCEPT
from auglm.numerics.convergence import Convergence, convergence
from auglm.posterior.claims import evaluate_claim
from auglm.posterior.parameters import Names, Parameters
from auglm.posterior.tables import Table, describe, described_columns, interval_columns


def summarise(parameters: Parameters, names: Names, group_effects: bool, prob: float) -> Table:
    columns = [*described_columns(prob), *Convergence._fields]
    labels: list[str] = []
    rows = []
    for block in parameters.blocks(names, group_effects):
        labels += block.labels
        rows.append(np.column_stack([describe(block.draws, prob), *convergence(block.draws)]))
    return Table(np.vstack(rows), labels, columns)


def weigh_claims(parameters: Parameters, claims: str | Sequence[str], prob: float) -> Table:
    listed = list(claims) if np.iterable(claims) and not isinstance(claims, str) else [claims]
    if not listed:
        raise ValueError("Give at least one hypothesis, such as 'z > 0'.")
    rows = []
    for claim in listed:
        holds, contrast = evaluate_claim(claim, parameters)  # type: ignore[arg-type]
        probability = holds.mean()
        estimate = [np.nan] * 3 if contrast is None else describe(contrast[None], prob)[0, 2:]
        rows.append([probability, probability / (1 - probability) if probability < 1 else np.inf, *estimate])
    return Table(rows, listed, ["probability", "odds", "estimate", *interval_columns(prob)])


def ratios(parameters: Parameters, prob: float) -> Table:
    specification = parameters.specification
    family = specification.family
    if not (ratio := family.link.ratio):
        raise ValueError(
            f"Under the {family.link.name} link, exp(coefficient) is not a ratio of odds or rates. "
            "Use marginal_effects() or contrast() for effects on the response."
        )
    labels = [
        component.prefix + column
        for component in specification.components
        for column in specification.rows.mean.columns
        if not component.parameter and column != INTERCEPT
    ]
    if not labels:
        raise ValueError("The model has no slopes, so it has no ratios.")
    with np.errstate(over="ignore"):
        table = Table.describing(np.exp([parameters[label] for label in labels]), labels, prob)
    table.columns.name = f"{ratio if family.discrete else 'mean'} ratio"
    return table
