"""A process that runs chains of PyMC's NUTS, which holds the GIL and so gains nothing from threads.

`multiprocessing` would run the user's script again in each process. This one imports only auglm.
"""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

import cloudpickle

from auglm.numerics.blas import single_threaded_blas
from auglm.pymc_backend.chains import NutsChain, PymcNuts
from auglm.settings import Settings
from auglm.specification.specification import Specification

_SECONDS_BETWEEN_REPORTS = 0.2


class Worker:
    """The caller's side. The process sends its draws as it makes them, so it may be killed at any time."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )

    def run(self, specification: Specification, settings: Settings, waiting: Iterator[NutsChain]) -> None:
        """Take chains from `waiting`, but only once the model is compiled. A failure leaves its chain unfinished."""
        with suppress(EOFError, OSError, pickle.PickleError), self.process as process:
            assert process.stdin and process.stdout
            cloudpickle.dump((specification, settings), process.stdin)
            process.stdin.flush()
            pickle.load(process.stdout)
            for chain in waiting:
                pickle.dump(chain, process.stdin)
                process.stdin.flush()
                while len(chain.positions) < settings.draws:
                    part = pickle.load(process.stdout)
                    chain.stats += part.stats
                    chain.positions += part.positions
                    chain.transitions, chain.began, chain.ended = part.transitions, part.began, part.ended
            process.kill()


@single_threaded_blas()
def _serve() -> None:
    """Ends with an error on a pipe if the caller has gone."""
    requests, replies, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    engine, due = PymcNuts(*pickle.load(requests)), 0.0

    def report(now: bool = False) -> bool:
        nonlocal due
        if now or time.monotonic() > due:
            pickle.dump(chain, replies)
            replies.flush()
            chain.positions, chain.stats, due = [], [], time.monotonic() + _SECONDS_BETWEEN_REPORTS
        return False

    pickle.dump("ready", replies)
    replies.flush()
    while chain := pickle.load(requests):
        engine.run(chain, report)
        report(now=True)


if __name__ == "__main__":
    _serve()
