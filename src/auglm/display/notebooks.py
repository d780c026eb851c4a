"""What differs in a notebook: a warning is not repeated, and a refusal points at the user's own line."""

import dis
import sys
import warnings
from pathlib import Path
from types import TracebackType
from typing import Any

_PACKAGE = str(Path(__file__).parents[1])


def _shell() -> Any:
    """The running IPython, if any. It is never imported for the sake of asking."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def warn(message: str, category: type[Warning]) -> bool:
    """Warn at the user's own line, and say whether a notebook now shows the warning."""
    if not _shell():
        warnings.warn(message, category, skip_file_prefixes=(_PACKAGE,), stacklevel=2)
        return False
    with warnings.catch_warnings(record=True) as passed:
        warnings.warn(message, category, skip_file_prefixes=(_PACKAGE,), stacklevel=2)
    for one in passed:
        warnings.showwarning(one.message, one.category, one.filename, one.lineno)
    return bool(passed)


def shorten_refusals() -> None:
    """IPython has one handler for chosen exceptions, so one that the user has set stays."""
    if (shell := _shell()) and not shell.custom_exceptions:
        shell.set_custom_exc((ValueError,), _show)


def _show(shell: Any, kind: type, error: ValueError, traceback: TracebackType, tb_offset: int | None = None) -> None:
    """Only errors that this package raises on purpose lose its frames, and `%xmode verbose` keeps even those."""
    frames, link = [], traceback
    while link:
        frames.append(link)
        link = link.tb_next  # type: ignore[assignment]
    ours = [frame.tb_frame.f_code.co_filename.startswith(_PACKAGE) for frame in frames]
    was_raised = frames[-1].tb_frame.f_code.co_code[frames[-1].tb_lasti] in (
        dis.opmap["RAISE_VARARGS"],
        dis.opmap["RERAISE"],
    )
    if ours[-1] and was_raised and shell.InteractiveTB.mode != "Verbose":
        frames[ours.index(True) - 1].tb_next, error.__cause__ = None, None
    shell.showtraceback((kind, error, traceback), running_compiled_code=True)
