"""Compiled code is never out of date, a broken cache is harmless, and plain Python gives the same numbers."""

import os
import subprocess
import sys
from types import ModuleType

import numpy as np
import pytest
from numba import config, types

from auglm.numerics.jit import entry, pointer

HELPERS = """
from typing import NamedTuple
import numba
import numpy as np
from auglm.numerics.jit import inline

SCALE, TABLE = 2.0, np.array([3.0])

class Pair(NamedTuple):
    a: float; b: float

@numba.njit
def jitted(x):
    return x + 5.0

@inline
def helper(x, shift=7.0):
    "A docstring."
    return SCALE * jitted(x) + TABLE[0] + shift + Pair(0.0, 11.0).a
"""
FAMILY = """
from auglm.numerics.jit import inline

def wrapped(inner, weights):
    return inline(lambda x: weights[0] * inner(x))

row = wrapped(inline(lambda x: helpers.helper(x)), (1.0,))

def density(x):
    return row(x)
"""


def module_from(path, text, **given):
    path.write_text(text)
    module = ModuleType(__name__)
    vars(module).update(given)
    exec(compile(text, path, "exec"), vars(module))
    return module


@pytest.fixture
def family(tmp_path, monkeypatch):
    """Loads a user's two modules afresh, as a new process would, after an edit."""
    monkeypatch.setattr(config, "CACHE_DIR", "")

    def load(old="", new=""):
        helpers = module_from(tmp_path / "helpers.py", HELPERS.replace(old, new))
        return module_from(tmp_path / "family.py", FAMILY.replace(old, new), helpers=helpers)

    return load


def run(function):
    """Its value at 1, and whether that came from the cache."""
    compiled = entry(function)
    return compiled(1.0), bool(compiled.stats.cache_hits)


def test_an_edit_takes_effect_and_only_an_edit_compiles(family):
    assert run(family().density) == (22, False)
    assert run(family('"A docstring."', '"Another."\n    # and a comment').density) == (22, True)
    for old, new, value in [
        ("2.0", "4.0", 34),
        ("[3.0]", "[4.0]", 23),
        ("x + 5.0", "x - 5.0", 2),
        ("7.0", "8.0", 23),
        ("a: float; b: float", "b: float; a: float", 33),
        ("(1.0,)", "(2.0,)", 44),
    ]:
        assert run(family(old, new).density) == (value, False), new


@entry
def call(function, x):
    return function(x)


def test_an_edit_in_a_running_session_takes_effect(family):
    module, signature = family(), (types.float64,)
    assert call(first := pointer(module.density, signature), 1.0) == 22
    assert pointer(module.density, signature) is first
    module.helpers.SCALE = 3.0
    assert call(pointer(module.density, signature), 1.0) == 28


def test_a_broken_cache_costs_a_compilation(family, tmp_path):
    density = family().density
    run(density)
    (file,) = tmp_path.rglob("*.nbc")
    whole = file.read_bytes()
    for damaged in (b"", whole[:-100], whole[:500] + bytes(500) + whole[1000:]):
        file.write_bytes(damaged)
        assert [run(density), run(density)] == [(22, False), (22, True)]
    file.unlink()
    file.mkdir()  # can be neither read nor written, even by root
    assert run(density) == (22, False)


SCRIPT = """
import math
import numpy as np
from auglm import random
from auglm.numerics import cholesky, special
from auglm.numerics.jit import entry

@entry
def functions(x, pattern, L, out):
    out[0], out[1], out[2] = special.exp(x), special.log(x), special.mills_ratio(x)
    out[3], out[4], out[5] = math.exp(1e3 * x), math.log(-x), cholesky.factorise(pattern, L)

pattern, out = cholesky.Pattern.of_tree([1], [[np.arange(2)]], 1), np.empty(6)
functions(2.5, pattern, np.array([4.0, 5, 1, 2, 6]), out)
omega = random.polya_gamma([1, 2.5] * 50, 1.5, random_seed=1)
print(*out, *omega, *random.truncated_normal(lower=[-1, 3] * 200, random_seed=1))
"""


def test_plain_python_and_a_later_process_give_the_same_numbers(tmp_path):
    """The script is in a file, so that its own kernel can be cached."""
    (script := tmp_path / "script.py").write_text(SCRIPT)

    def printed(**environment):
        command = [sys.executable, "-W", "error", script]
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
        return np.array(done.stdout.split(), float), done.stderr

    compiled, _ = printed(PYTHONHASHSEED="1")
    assert printed(PYTHONHASHSEED="2")[1] == "", "the second process compiled again"
    np.testing.assert_allclose(printed(NUMBA_DISABLE_JIT="1")[0], compiled, rtol=1e-10)
