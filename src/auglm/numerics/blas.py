"""Holding BLAS to one thread, so that chains do not compete with it and draws do not depend on the cores."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock, _holders = threading.Lock(), 0
_limit: Any = None


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The limit is global to the process, so fits on several threads share it and the last one lifts it."""
    global _holders, _limit
    with _lock:
        if not _holders:
            _limit = _controller().limit(limits=1, user_api="blas")
            # threadpoolctl lets no other thread change the limit until this one has left a `with` block.
            with _controller().limit(limits=None):
                pass
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                with _limit:  # leaving it restores the first limits
                    pass
