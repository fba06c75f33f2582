"""ctypes' library classes, with functions of our own. Finding and opening a library stays ctypes' job."""

import ctypes
import sys

from callbridge._native import take_over_calls
from callbridge.ctypes._function import Function

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = ["CDLL", "cdll"]


class CDLL(ctypes.CDLL):
    """A loaded library whose functions use the C calling convention."""

    def __init__(self, *args: "Any", **options: "Any") -> None:
        super().__init__(*args, **options)
        standard: Any = self._FuncPtr

        class _FuncPtr(Function):
            _flags_ = standard._flags_
            _restype_ = standard._restype_

        take_over_calls(_FuncPtr)
        self._FuncPtr = _FuncPtr  # type: ignore[assignment]

    __init__.__wrapped__ = ctypes.CDLL.__init__  # type: ignore[attr-defined]


cdll = ctypes.LibraryLoader(CDLL)

if sys.platform == "win32":
    __all__ += ["GetLastError", "OleDLL", "WinDLL", "oledll", "windll"]

    class WinDLL(CDLL, ctypes.WinDLL):
        """A loaded library whose functions use stdcall."""

    class OleDLL(CDLL, ctypes.OleDLL):
        """A loaded library whose functions use stdcall, and raise OSError for a failed HRESULT."""

    windll = ctypes.LibraryLoader(WinDLL)
    oledll = ctypes.LibraryLoader(OleDLL)
    GetLastError = windll.kernel32.GetLastError
