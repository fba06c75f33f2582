"""callbridge's functions as ctypes function pointers."""

import ctypes
from _ctypes import CFuncPtr

from callbridge._native import CtypesOutline

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def as_ctypes(function: object) -> "Any":
    """A typed ctypes pointer to a C function, for numba and scipy. Its calls are unchecked."""
    if isinstance(function, CFuncPtr):
        return function
    outline = CtypesOutline(function)
    address, is_stdcall, spellings = outline.parts()
    types = [spelling and spelled(*spelling) for spelling in spellings]
    pointer = getattr(ctypes, "WINFUNCTYPE" if is_stdcall else "CFUNCTYPE")(*types)(address)
    pointer._keeps = function, outline
    return pointer


def spelled(name: str, depth: int) -> "Any":
    return ctypes.POINTER(spelled(name, depth - 1)) if depth else getattr(ctypes, name)
