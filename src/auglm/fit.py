"""A fitted model."""

import pandas as pd

from auglm.spec.run import Run
from auglm.spec.specification import Specification


class Fit:
    def __init__(self, specification: Specification, run: Run) -> None:
        self._specification, self._run = specification, run

    def draws(self) -> pd.DataFrame:
        import numpy as np

        arrays = [self._run.posterior[v.name] for v in self._specification.variables]
        chains, draws = arrays[0].shape[:2]
        index = pd.MultiIndex.from_product([range(chains), range(draws)], names=["chain", "draw"])
        labels = [label for v in self._specification.variables for label in v.labels]
        return pd.DataFrame(np.hstack([a.reshape(chains * draws, -1) for a in arrays]), index, labels)
