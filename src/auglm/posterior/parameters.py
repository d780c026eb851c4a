"""The draws of each scalar parameter, by its label."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from auglm.posterior.claims import evaluate
from auglm.posterior.tables import draws_frame
from auglm.specification.specification import Posterior, Specification, Variable

type Names = str | Sequence[str] | Mapping[str, str] | None

_BLOCK = 64


class LabelledDraws(NamedTuple):
    """A few parameters, with their draws shaped (parameter, chain, draw)."""

    labels: Sequence[str]
    draws: np.ndarray


class Parameters(Mapping[str, np.ndarray]):
    """Each label gives a view of the draws, shaped (chain, draw)."""

    def __init__(self, specification: Specification, posterior: Posterior) -> None:
        self.specification, self.posterior = specification, posterior
        self.shape = next(iter(posterior.values())).shape[:2]

    def columns(self, variable: Variable) -> np.ndarray:
        """Shaped (chain, draw, label)."""
        return self.posterior[variable.name].reshape(*self.shape, -1)

    @cached_property
    def _places(self) -> dict[str, tuple[Variable, int]]:
        return {label: (v, j) for v in self.specification.variables for j, label in enumerate(v.labels)}

    def __getitem__(self, label: str) -> np.ndarray:
        variable, j = self._places[label]
        return self.columns(variable)[:, :, j]

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def frame(self) -> pd.DataFrame:
        """A copy of all the draws, indexed by (chain, draw)."""
        variables = self.specification.variables
        values = np.concatenate([self.columns(variable) for variable in variables], axis=2)
        return draws_frame(values, [label for variable in variables for label in variable.labels])

    def blocks(self, names: Names = None, group_effects: bool = False) -> Iterator[LabelledDraws]:
        """The named parameters, a few at a time. A name is a label, a term, a variable of `idata` or an expression.

        A dict gives expressions under names of their own.
        """
        variables = self.specification.variables
        if names is None:
            shown = [variable for variable in variables if group_effects or variable.role != "effects"]
            for variable in shown or variables:
                yield from self._blocks_of(variable)
            return
        if isinstance(names, Mapping) and names:
            for label, expression in names.items():
                yield LabelledDraws([label], evaluate(expression, self)[None])
            return
        if not isinstance(names, str) and not (np.iterable(names) and (names := list(names))):
            raise ValueError("parameters must be a label or a list of labels, such as ['Intercept', 'z'].")
        for name in [names] if isinstance(names, str) else names:
            if labels := [name] if isinstance(name, str) and name in self._places else self._term_labels(name):
                yield LabelledDraws(labels, np.array([self[label] for label in labels]))
            elif variable_named := next((variable for variable in variables if variable.name == name), None):
                yield from self._blocks_of(variable_named)
            else:
                yield LabelledDraws([name], evaluate(name, self)[None])

    def _blocks_of(self, variable: Variable) -> Iterator[LabelledDraws]:
        labels, columns = variable.labels, np.moveaxis(self.columns(variable), 2, 0)
        for first in range(0, len(labels), _BLOCK):
            yield LabelledDraws(labels[first : first + _BLOCK], np.ascontiguousarray(columns[first : first + _BLOCK]))

    def _term_labels(self, term: str) -> list[str]:
        found = []
        for predictor in self.specification.predictors:
            design, prefix = predictor.design(self.specification.rows), predictor.parameter.prefix
            for label, columns in design.terms.items():
                if term == prefix + label or (term == label and predictor.parameter.is_main):
                    found += [prefix + design.columns[j] for j in columns]
        return found
