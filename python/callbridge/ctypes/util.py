"""The standard ctypes.util."""

import ctypes.util as _standard
from ctypes.util import *  # noqa: F403


def __getattr__(name: str) -> object:
    return getattr(_standard, name)
