"""Small example data sets.

`penguins` is the Palmer penguins data of Gorman, Williams and Fraser (2014), through the R package palmerpenguins
(CC0). The others are simulated; most follow the exercises of Riccardo Corradin's lecture "Beyond linear regression
models".
"""

from importlib.resources import files

import pandas as pd

from auglm.messages import unknown

DESCRIPTIONS = {
    "quadratic_probit": "100 binary y from a probit in z and z², with coefficients (-1, -2, 2)",
    "quadratic_logit": "the same from a logit",
    "counts": "100 Poisson counts y, with predictors z1 and z2",
    "positive": "100 gamma values y of shape 4, with predictors z1 and z2",
    "two_groups": "100 Gaussian y in two groups, whose slopes on z3 and z4 are (2, 4) and (-2, -4)",
    "card": "600 binary y with a curve in z, and slopes on z3 and z4 that vary by group",
    "penguins": "measurements of 344 penguins of three species (Gorman, Williams and Fraser; CC0)",
}


def load(name: str) -> pd.DataFrame:
    """One of the data sets in `DESCRIPTIONS`, as a fresh DataFrame."""
    if name not in DESCRIPTIONS:
        raise unknown("data set", name, DESCRIPTIONS)
    with files(__name__).joinpath(f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)
