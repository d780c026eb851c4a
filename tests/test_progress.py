"""Where the progress bar appears, what it promises, and how many threads a fit takes."""

import io
import os
import sys
from types import SimpleNamespace

import pytest

import auglm
from auglm import progress
from auglm.sampling.threads import Threads

PROBIT = auglm.Model("y ~ z", auglm.datasets.load("quadratic_probit"), "bernoulli", "probit")


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize(
    ("stream", "quiet_seconds", "progressbar", "shown_on"),
    [
        (Terminal, 0, True, "stderr"),
        (Notebook, 0, True, "stdout"),
        (io.StringIO, 0, True, None),
        (Terminal, 0, False, None),
        (Terminal, 1e9, True, None),
    ],
)
def test_the_bar_shows_only_on_a_screen_and_for_slow_fits(stream, quiet_seconds, progressbar, shown_on, monkeypatch):
    PROBIT.fit(random_seed=0, progressbar=False)  # any notice about compiling comes here
    monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet_seconds)
    streams = {"stdout": stream(), "stderr": stream()}
    for name, replacement in streams.items():
        monkeypatch.setattr(sys, name, replacement)
    PROBIT.fit(random_seed=0, progressbar=progressbar)
    for name, replacement in streams.items():
        assert "4000/4000" in replacement.getvalue() if name == shown_on else not replacement.getvalue()


def test_the_time_left_follows_the_mean_pace_of_the_stage(monkeypatch):
    now = 0.0
    monkeypatch.setattr(progress, "time", SimpleNamespace(perf_counter=lambda: now))
    monkeypatch.setattr(sys, "stderr", Terminal())
    with progress.Bar(True) as bar:
        now = 5.0
        bar.update(10_000)
        bar.begin("Sampling", 1000)
        now = 5.01
        bar.update(40)
        assert bar.seconds_left is None
        now = 8.0
        bar.update(40)
        assert bar.seconds_left == pytest.approx(3 * 920 / 80)
    assert "80/1000 draws [00:03, about 00:35 left]" in sys.stderr.getvalue()


def test_a_fit_takes_only_the_cores_that_it_is_allowed(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 3)
    with Threads(None, progressbar=False) as threads:
        assert threads.pool._max_workers == 3
