"""A library's functions: ctypes' own function pointers, which notice when their types change."""

import ctypes
from _ctypes import FUNCFLAG_PYTHONAPI, CFuncPtr

from callbridge._native import CtypesPrototype

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MOST_PROTOTYPES = 1024

# Functions of one type share a prototype, and a program that sets argtypes before each call finds it here.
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


def watched(name: str, changed: "Any") -> "Any":
    """ctypes' own attribute, which calls `changed` after it is set or deleted."""
    standard = vars(CFuncPtr)[name]

    def assign(function: "Function", value: object) -> None:
        standard.__set__(function, value)
        changed(function)

    def delete(function: "Function") -> None:
        standard.__delete__(function)
        changed(function)

    return property(standard.__get__, assign, delete, standard.__doc__)


class Function(CFuncPtr):
    """The base of each library's `_FuncPtr`. Native code reads `_prototype` and `_errcheck` on every call."""

    __slots__ = ("_converters", "_errcheck", "_has_paramflags", "_prototype")
    _flags_ = 0
    _prototype: CtypesPrototype | None

    def __init__(self, *source: object) -> None:
        self._has_paramflags = len(source) > 1

    def _argtypes_changed(self) -> None:
        # As in ctypes, changing the list afterwards has no effect.
        self._converters = converters(self.argtypes)
        self._prototype = None

    def _restype_changed(self) -> None:
        self._prototype = None

    def _errcheck_changed(self) -> None:
        self._errcheck = self.errcheck

    argtypes = watched("argtypes", _argtypes_changed)
    restype = watched("restype", _restype_changed)
    errcheck = watched("errcheck", _errcheck_changed)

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
