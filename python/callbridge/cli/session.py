"""The library of a prompt, which outlives its helper process."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import callbridge as cb
from callbridge import _native
from callbridge._native import helper_of


class Session:
    """Holds the library, and stands in for callbridge's functions that would otherwise use this process."""

    def __init__(self, library: cb.Library, timeout: float | None) -> None:
        self.library = library
        self.timeout = timeout

    def take_over(self) -> None:
        """Makes `cb.load`, `cb.new` and their kin use the library's helper, if it has one."""
        if helper_of(self.library):
            for name in "load", "new", "callback", "cast", "func":
                setattr(cb, name, getattr(self, name))
            for name in "sizeof", "alignof", "offsetof", "typeof":
                setattr(cb, name, self.reading_types(getattr(_native, name)))

    def reading_types(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A function of a type, whose text is then read for the library's target."""

        @functools.wraps(function)
        def wrapper(type: Any, *rest: Any, **options: Any) -> Any:
            return function(self.library.type(type) if isinstance(type, str) else type, *rest, **options)

        return wrapper

    def load(self, name: Any = None, **options: Any) -> cb.Library:
        """Like callbridge.load. The library joins the prompt's helper, if it is built for that."""
        if "isolated" in options:
            return _native.load(name, **options)
        options.setdefault("timeout", self.timeout)
        try:
            return _native.load(name, isolated=self.library, **options)
        except cb.LoadError:
            return _native.load(name, isolated=True, **options)

    def new(self, type: str | cb.Type, init: Any = None) -> cb.Data:
        """Like callbridge.new. Type text is read in the prompt's library."""
        return self.library.new(type, init) if isinstance(type, str) else _native.new(type, init)

    def callback(self, type: str | cb.Type, function: Any, **options: Any) -> cb.Data:
        """Like callbridge.callback. Type text is read in the prompt's library."""
        if isinstance(type, str):
            type = self.library.type(type)
        return _native.callback(type, function, **options)

    def cast(self, type: str | cb.Type, value: Any) -> Any:
        """Like callbridge.cast. A number is an address in the prompt's helper."""
        if isinstance(type, str) and isinstance(value, int):
            type = self.library.type(type)
        return _native.cast(type, value)

    def func(self, address: Any, signature: str | cb.Type, **options: Any) -> Any:
        """Like callbridge.func. A number is an address in the prompt's helper."""
        return _native.func(
            self.cast("void *", address) if isinstance(address, int) else address, signature, **options
        )

    def revive(self, names: dict[str, Any]) -> bool:
        """Replaces a dead helper, with the libraries and functions in `names`, and says if it did."""
        if not has_ended(self.library) or ", unloaded>" in repr(self.library):
            return False
        # A copy is made as a pickle is, so it has the declarations of the session too.
        old, self.library = self.library, copy.copy(self.library)
        for name, value in list(names.items()):
            if has_ended(value):
                names[name] = self.library if value is old else revived(value)
        return True


def has_ended(value: object) -> bool:
    helper = helper_of(value)
    return helper is not None and not helper[1]


def revived(value: Any) -> Any:
    """A library or a function, loaded again. What is only an address stays as it is."""
    if isinstance(value, cb.Library):
        return copy.copy(value)
    try:
        return getattr(copy.deepcopy(value.__self__), value.__name__)
    except TypeError:
        return value
