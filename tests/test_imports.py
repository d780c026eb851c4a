"""Imports run one way, and the slow libraries stay off the path of a default fit."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import auglm

MAY_IMPORT = {
    "numerics": set(),
    "formula": {"messages"},
    "posterior": {"messages", "numerics", "formula", "priors", "families", "terms", "specification"},
}


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_those_below_it(layer):
    for path in Path(auglm.__file__).with_name(layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("auglm."):
                assert node.module.split(".")[1] in MAY_IMPORT[layer] | {layer}, f"{path.name}: {node.module}"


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
