"""Rebuilds what was pickled, by loading its library again and repeating the declarations.

Pickles name these functions, so their names and parameters are a stored format.
"""

from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

import callbridge as cb
from callbridge._native import is_loaded

# The name, search_dirs, symbols, blocking, global_symbols and steps. Version 2 adds the encoding and the
# helper: None, or what tells a helper of its own from others, and the timeout.
Recipe = tuple[Any, ...]

# A library in each helper that was started in another's place, so that what shared a helper does so again.
_hosts: WeakValueDictionary[object, cb.Library] = WeakValueDictionary()


def library(recipe: Recipe, resolver: Any = None) -> cb.Library:
    name, search_dirs, symbols, blocking, global_symbols, steps = recipe[:6]
    encoding, helper = recipe[6:] or (None, None)
    token, timeout = helper or (None, None)
    host = _hosts.get(token)
    joins = host is not None and is_loaded(host)
    lib = cb.load(
        name,
        search_dirs=search_dirs,
        symbols=symbols,
        blocking=blocking,
        global_symbols=global_symbols,
        encoding=encoding,
        resolver=resolver,
        isolated=host if joins else (True if token else None),
        timeout=timeout,
    )
    if token and not joins:
        _hosts[token] = lib
    for kind, text, value in steps:
        match kind:
            case "include_dir":
                lib.include((), include_dirs=text)
            case "package":
                lib.include((), package=text)
            case "define":
                lib.include((), defines={text: value})
            case "include":
                lib.include(text)
            case "declare":
                lib.declare(text)
    return lib


# A worker gets the same library with every task, and should read its header once.
_remembered = lru_cache(maxsize=32)(library)


def _shared_library(recipe: Recipe) -> cb.Library:
    if not is_loaded(_remembered(recipe)):
        _remembered.cache_clear()
    return _remembered(recipe)


def c_type(recipe: Recipe | None, text: str) -> cb.Type:
    return cb.typeof(text) if recipe is None else _shared_library(recipe).type(text)


def function(
    recipe: Recipe,
    symbol: str,
    signature: cb.Type,
    blocking: bool | None,
    fails_on: int | str | None,
    free: Any,
    encoding: str | None = None,
) -> object:
    key = int(symbol[1:]) if symbol.startswith("#") else symbol
    options: dict[str, Any] = {} if fails_on is None else {"fails_on": fails_on}
    bound: Any = _shared_library(recipe).func(
        key, signature, blocking=blocking, free=free, encoding=encoding, **options
    )
    return bound.__self__


def data(of_type: cb.Type, tail: tuple[str, int] | None, contents: bytes) -> cb.Data:
    value: cb.Data = cb.new(of_type, None if tail is None else dict([tail]))
    cb.buffer(cb.cast("char *", value), len(contents))[:] = contents
    return value
