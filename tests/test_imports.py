"""Imports run one way, and the slow libraries stay off the path of a default fit."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import auglm

PACKAGE = Path(auglm.__file__).parent
ORDER = """
    messages notation safe_files datasets progress settings numerics random formula priors families terms specification
    sampling.core sampling.gibbs sampling.split_hmc sampling.wide sampling.threads sampling.jumps sampling.sampler
    sampling.tuning sampling pymc_backend pymc_backend.step plan widening
    posterior display plots plain_data version_1 storage kfold fit comparison marking model __init__
""".split()  # noqa: SIM905


def rank(module):
    return ORDER.index(max((name for name in ORDER if f"{module}.".startswith(f"{name}.")), key=len))


@pytest.mark.parametrize("path", sorted(PACKAGE.rglob("*.py")), ids=lambda path: str(path.relative_to(PACKAGE)))
def test_a_module_imports_only_those_listed_before_it(path):
    own = rank(".".join(path.relative_to(PACKAGE).with_suffix("").parts))
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "auglm":
            for alias in node.names:
                assert rank(f"{node.module}.{alias.name}".removeprefix("auglm.")) <= own, node.module


def test_a_default_fit_and_its_summary_need_no_slow_library():
    script = """
import sys, auglm
model = auglm.Model("y ~ z", auglm.datasets.load("quadratic_probit"), "bernoulli", "probit")
print(model, model.fit(random_seed=0).summary(), file=sys.stderr)
print(*{"pymc", "pytensor", "arviz", "xarray", "matplotlib"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"


@pytest.mark.parametrize("name", auglm.__all__)
def test_every_public_name_has_a_docstring(name):
    public = getattr(auglm, name)
    members = (
        [member for key, member in vars(public).items() if not key.startswith("_")] if inspect.isclass(public) else []
    )
    for thing in [public, *(m for m in members if inspect.isfunction(m) or isinstance(m, property))]:
        assert thing.__doc__, thing
