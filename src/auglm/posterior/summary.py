"""Tables about parameters: the summary and hypotheses."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from auglm.numerics.convergence import Convergence, convergence
from auglm.numerics.many_chains import convergence_of_many
from auglm.posterior.claims import evaluate_claim
from auglm.posterior.estimability import marked, prior_decides
from auglm.posterior.parameters import Names, Parameters
from auglm.posterior.smooths import degrees_of_freedom
from auglm.posterior.tables import Table, describe, describe_many, described_columns, interval_columns
from auglm.specification.specification import Posterior

_MANY = 500


def _statistics(draws: np.ndarray, prob: float, compiled: bool) -> list[np.ndarray]:
    if compiled:
        return [describe_many(draws.reshape(len(draws), -1), prob), *convergence_of_many(draws)]
    return [describe(draws, prob), *convergence(draws)]


def summarise(parameters: Parameters, names: Names, group_effects: bool, prob: float) -> Table:
    columns = [*described_columns(prob), *Convergence._fields]
    names = names if isinstance(names, str | Mapping) or not np.iterable(names) else list(names)
    labels: list[str] = []
    rows, compiled = [], group_effects and sum(math.prod(v.shape) for v in parameters.specification.variables) > _MANY
    for block in parameters.blocks(names, group_effects):
        labels += block.labels
        rows.append(np.column_stack(_statistics(block.draws, prob, compiled)))
    table = Table(np.vstack(rows), labels, columns)
    if (edf := degrees_of_freedom(parameters.specification, parameters.posterior)).keys() & labels:
        table["edf"] = [edf.get(label, np.nan) for label in labels]
    return table.drawn_from(lambda at: np.concatenate([b.draws for b in parameters.blocks(names, group_effects)])[at])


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

    def weighed(draws: Posterior) -> np.ndarray:
        pairs = (evaluate_claim(claim, Parameters(parameters.specification, draws)) for claim in listed)  # type: ignore[arg-type]
        return np.array([(holds if contrast is None else contrast).ravel() for holds, contrast in pairs], float)

    table = Table(rows, listed, ["probability", "odds", "estimate", *interval_columns(prob)])
    table.drawn_from(lambda at: weighed(parameters.posterior).reshape(-1, *parameters.shape)[at])
    return marked(table, prior_decides(parameters.specification, parameters.posterior, weighed))
