"""Random formulas from the whole grammar, on awkward data. `Model` must build each or refuse it with a ValueError.

python tests/formula_fuzz.py [CPU seconds] [first seed]
"""

import random
import re
import sys
import time
import traceback
import warnings
from collections import Counter
from itertools import count

import numpy as np
import pandas as pd

from auglm import Model
from auglm.families import FAMILIES

_RNG, _N, _LEVELS = np.random.default_rng(0), 40, list("abcde")
_ROW = np.arange(_N)
DATA = pd.DataFrame(
    {
        **{name: _RNG.normal(size=_N) for name in ("y", "x", "z")},
        "pos": _RNG.gamma(2, size=_N),
        "share": _RNG.beta(2, 2, _N),
        "count": _RNG.poisson(2, _N),
        "n": 12,
        "hit": _RNG.integers(0, 2, _N),
        "t": _ROW // 2,
        "g": np.array(_LEVELS)[_ROW % 5],
        "f": pd.Categorical(np.array(["lo", "hi"])[_ROW % 2], ["lo", "hi"], ordered=True),
        "flag": _ROW % 3 == 0,
        "how": np.array(["none", "right", "left", "none"])[_ROW % 4],
        "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(7 * _ROW, "D"),
        "wait": pd.to_timedelta(_ROW, "D"),
        "gaps": np.where(_ROW % 4, _RNG.normal(size=_N), np.nan),
        "huge": _RNG.normal(size=_N) * 1e200,
        "tiny": _RNG.normal(size=_N) * 1e-200,
        "id": 2**60 + _ROW,
        "zero": 0.0,
        "a b": _RNG.random(_N),
    }
)
_CHAIN = np.eye(5, k=1) + np.eye(5, k=-1)
MATRICES = {"A": pd.DataFrame(np.eye(5) + _CHAIN / 3, _LEVELS, _LEVELS), "W": pd.DataFrame(_CHAIN, _LEVELS, _LEVELS)}

# Each <symbol> becomes one of its choices, or now and then one of any symbol's.
GRAMMAR = {
    "column": [f"`{name}`" for name in DATA],
    "number": ["x", "z", "pos", "t", "share", "count", "`a b`", "date", "log(pos)", "scale(<number>)", "<column>"],
    "factor": ["g", "g", "f", "flag", "C(t)", "g:f", "g/f", "relevel(g, 'b')", "<column>"],
    "constant": ["0", "1", "3", "4", "5", "12", "2.5", "-1", "1e300", "1e-300", "1e999", "TRUE", "'cc'", "'a'", "pi"],
    "odd": ["c()", "c(1, 2)", "A", "W", ".", "max(<number>)", "poly(x, 2)", "Sum()", "f['hi']", "NULL", "s()", "gr()"],
    "value": ["<number>", "<constant>", "(<value> * <value>)", "<number> > <constant>", "exp(<value>)", "-<value>"],
    "response": ["y", "pos", "share", "count", "hit", "f", "g", "p(count, n)", "cbind(count, <number>)", "<column>",
                 "Surv(pos, hit)", "Surv(<number>, <value>)", "f['hi']", "log(<number>)"],
    "addition": ["weights(count)", "weights(<value>)", "weights(pos, scale=<constant>)", "se(pos)", "trials(n)",
                 "se(<value>, sigma=TRUE)", "cens(how)", "cens(hit)", "cens(<value>, <number>)", "trials(<value>)",
                 "trunc(lb=0)", "trunc(lb=<value>, ub=<value>)", "trunc(ub=99)", "<addition> + <addition>"],
    "option": ["k=<constant>", "k=5", "by=<factor>", "by=<number>", "period=<constant>", "bs=<constant>", "<number>"],
    "smooth": ["s(<number>)", "s(<number>, <option>)", "s(<number>, <option>, <option>)"],
    "grouping": ["<factor>", "gr(<factor>, cov=A)", "gr(<factor>, prec=A)", "gr(g, <option>)", "rw1(<number>)",
                 "ar1(t)", "ar1(<number>, by=<factor>)", "icar(<factor>, W)", "bym2(<factor>, W)", "bym2(g, <odd>)"],
    "effects": ["1", "1", "1", "0 + <number>", "<number>", "<term>"],
    "term": ["<number>", "<factor>", "<smooth>", "<smooth>", "(<effects> | <grouping>)", "(<effects> | <grouping>)",
             "(<effects> || <grouping>)", "<term>:<term>", "<term> * <term>", "offset(<value>)", "I(<value>)", "0",
             "ns(<number>, df=<constant>)", "(<term> + <term>)^2", "ifelse(<value>, <value>, <value>)"],
    "right": ["<term>", "<term>", "<term> + <term>", "<right> + <term>"],
    "left": ["<response>", "<response>", "<response> | <addition>"],
}  # fmt: skip
RESPONSES = {"binomial": "p(count, n)", "bernoulli": "hit", "categorical": "g", "beta": "share", "poisson": "count"}
PARAMETERS = ["sigma", "phi", "shape", "zi", "hu", "nu", "zoi", "variance", "threshold"]


def written(template: str, rng: random.Random, depth: int = 0) -> str:
    def one(match: re.Match) -> str:
        choices = GRAMMAR[rng.choice([*GRAMMAR]) if rng.random() < 0.03 else match[1]]
        return written(choices[0] if depth > 6 else rng.choice(choices), rng, depth + 1)

    return re.sub(r"<([a-z]+)>", one, template)


def case(seed: int) -> tuple[list[str], str]:
    """Most have a response that suits the family, so that they get past the first check."""
    rng = random.Random(seed)
    family = rng.choice(["gaussian", rng.choice(sorted(FAMILIES))])
    suited = next((response for name, response in RESPONSES.items() if name in family), rng.choice(["pos", "count"]))
    formulas = [written(f"{rng.choice([suited, suited, f'{suited} | <addition>', '<left>'])} ~ <right>", rng)]
    if rng.random() < 0.2:
        formulas.append(written(f"{rng.choice(['sigma', rng.choice(PARAMETERS)])} ~ <right>", rng))
    if rng.random() < 0.1:
        at = rng.randrange(len(formulas[0]))
        formulas[0] = formulas[0][:at] + rng.choice(["", *"()|~,=`'[:-"]) + formulas[0][at + 1 :]
    return formulas, family


def builds(seed: int) -> bool:
    formulas, family = case(seed)
    matrices = {name: matrix for name, matrix in MATRICES.items() if re.search(rf"\b{name}\b", " ".join(formulas))}
    with warnings.catch_warnings(action="ignore"):
        try:
            model = Model(formulas, DATA, family, matrices=matrices)
        except np.linalg.LinAlgError:  # a ValueError, but not one that names a cause
            raise
        except ValueError:
            return False
        fitted = model.design_matrix()
        np.testing.assert_allclose(model.design_matrix(DATA.loc[fitted.index]), fitted, atol=1e-7)
    return True


def main(seconds: int = 600, first: int = 0) -> None:
    tally, start = Counter(), time.process_time()
    for seed in count(first):
        if (before := time.process_time()) - start > seconds:
            break
        try:
            tally["built" if builds(seed) else "refused"] += 1
        except KeyboardInterrupt:
            break
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            tally[kind := f"{type(error).__name__} at {place.filename}:{place.lineno}"] += 1
            if tally[kind] <= 2:
                print(seed, *case(seed), kind, error, flush=True)
        if time.process_time() - before > 2:
            print(seed, *case(seed), "was slow", flush=True)
    print(dict(tally), f"in {time.process_time() - start:.0f} CPU seconds")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
