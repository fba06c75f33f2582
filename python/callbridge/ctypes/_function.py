"""A library's functions: ctypes' own function pointers, which notice when their types change."""

import ctypes
from _ctypes import FUNCFLAG_PYTHONAPI, CFuncPtr

from callbridge._native import CtypesPrototype

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ARGTYPES, RESTYPE, ERRCHECK = (vars(CFuncPtr)[name] for name in ("argtypes", "restype", "errcheck"))
MOST_PROTOTYPES = 1024

# Functions of one type share a prototype.
prototypes: "dict[tuple[Any, ...], CtypesPrototype]" = {}


def converters(argtypes: "Any") -> "tuple[Any, ...]":
    return tuple([argtype.from_param for argtype in argtypes or ()])


def prototype_for(*description: "Any") -> CtypesPrototype:
    try:
        return prototypes[description]
    except TypeError:  # A from_param or a restype need not be hashable.
        return CtypesPrototype(*description)
    except KeyError:
        pass
    if len(prototypes) >= MOST_PROTOTYPES:
        prototypes.clear()
    return prototypes.setdefault(description, CtypesPrototype(*description))


class Function(CFuncPtr):
    """The base of each library's `_FuncPtr`. Native code reads `_prototype` and `_errcheck` on every call."""

    __slots__ = ("_converters", "_errcheck", "_has_paramflags", "_prototype")
    _flags_ = 0
    _prototype: CtypesPrototype | None

    def __init__(self, *source: object) -> None:
        self._has_paramflags = len(source) > 1

    # Setting a type to what it was keeps the prototype, since many programs do that before each call.

    def _set_argtypes(self, argtypes: "Any" = None) -> None:
        ARGTYPES.__set__(self, argtypes)
        # As in ctypes, changing the list afterwards has no effect.
        new = converters(self.argtypes)
        if new != getattr(self, "_converters", None):
            self._converters, self._prototype = new, None

    def _set_restype(self, restype: object) -> None:
        old = self.restype
        RESTYPE.__set__(self, restype)
        if restype is not old:
            self._prototype = None

    def _delete_restype(self) -> None:
        RESTYPE.__delete__(self)
        self._prototype = None

    def _set_errcheck(self, errcheck: object) -> None:
        ERRCHECK.__set__(self, errcheck)
        self._errcheck = errcheck

    def _delete_errcheck(self) -> None:
        ERRCHECK.__delete__(self)
        self._errcheck = None

    argtypes: "Any" = property(ARGTYPES.__get__, _set_argtypes, _set_argtypes)
    restype: "Any" = property(RESTYPE.__get__, _set_restype, _delete_restype)
    errcheck: "Any" = property(ERRCHECK.__get__, _set_errcheck, _delete_errcheck)

    def _prepare(self) -> "Any":
        """Gives the prototype for the next call, or ctypes' own call for what is ctypes' own business."""
        restype = self.restype
        if (
            self._flags_ & FUNCFLAG_PYTHONAPI
            or getattr(self, "_has_paramflags", False)
            or getattr(restype, "_type_", None) == "O"
            or isinstance(restype, type(ctypes.Array))
        ):
            return super().__call__
        if not hasattr(self, "_converters"):
            self._converters = converters(self.argtypes)
        default = getattr(self, "_restype_", None)
        check = getattr(restype, "_check_retval_", None) or getattr(default, "_check_retval_", None)
        self._prototype = prototype = prototype_for(self._converters, restype, check, self._flags_)
        return prototype
