"""The standard ctypes module, with libraries whose functions call through callbridge.

>>> import callbridge.ctypes as ctypes
>>> ctypes.CDLL(None).abs(-1)
1
"""

import ctypes as _standard
from ctypes import *  # noqa: F403

from callbridge.ctypes import _loaders
from callbridge.ctypes._loaders import *  # type: ignore[assignment]  # noqa: F403
from callbridge.ctypes._pointer import as_ctypes as as_ctypes

# A star import gives the names that ctypes' own would. Type checkers follow the two above.
globals()["__all__"] = [name for name in vars(_standard) if not name.startswith("_")]


def install() -> None:
    """Puts these loaders into the standard module, for packages that are imported afterwards."""
    for name in _loaders.__all__:
        setattr(_standard, name, getattr(_loaders, name))


def __getattr__(name: str) -> object:
    return getattr(_standard, name)
