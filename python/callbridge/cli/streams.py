"""Keeping what C prints in order with what Python does."""

import contextlib
import functools
import sys
from collections.abc import Callable

import callbridge as cb
from callbridge._native import helper_of
from callbridge._native import load as load_library


def is_for_windows(library: cb.Library) -> bool:
    helper = helper_of(library)
    return "windows" in helper[0] if helper else sys.platform == "win32"


@functools.lru_cache(maxsize=1)
def flushers(library: cb.Library) -> list[Callable[[None], int]]:
    """The `fflush` of each C runtime that the library may print through."""
    runtimes = ("ucrtbase", "msvcrt") if is_for_windows(library) else (None,)
    isolated = library if helper_of(library) else False
    return [load_library(runtime, isolated=isolated).func("int fflush(void *)") for runtime in runtimes]


def flush_c_streams(library: cb.Library) -> None:
    """Writes out what C has printed. The error codes stay those of the user's last call."""
    errno, last_error = cb.errno(), cb.last_error()
    # A helper that has ended has nothing left to print.
    with contextlib.suppress(cb.LifetimeError):
        for flush in flushers(library):
            flush(None)
    cb.errno(errno)
    cb.last_error(last_error)
