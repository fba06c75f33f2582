"""The standard ctypes.wintypes."""

import ctypes.wintypes as _standard
from ctypes.wintypes import *  # noqa: F403


def __getattr__(name: str) -> object:
    return getattr(_standard, name)
