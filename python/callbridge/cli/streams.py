"""Keeping what C prints in order with what Python does."""

import sys

import callbridge as cb
from callbridge._native import helper_of
from callbridge._native import load as load_library


def is_for_windows(library: cb.Library) -> bool:
    helper = helper_of(library)
    return "windows" in helper[0] if helper else sys.platform == "win32"


def flush_c_streams(library: cb.Library) -> None:
    """Writes out what C has printed. The error codes stay those of the user's last call."""
    errno, last_error = cb.errno(), cb.last_error()
    isolated = library if helper_of(library) else False
    try:
        for runtime in ("ucrtbase", "msvcrt") if is_for_windows(library) else (None,):
            load_library(runtime, isolated=isolated).func("int fflush(void *)")(None)
    except cb.LifetimeError:
        pass  # A helper that has ended has nothing left to print.
    cb.errno(errno)
    cb.last_error(last_error)
