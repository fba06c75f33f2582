"""Words from the shell as arguments of a C function. Each parameter's type says how to read its word."""

from __future__ import annotations

import os

import callbridge as cb
from callbridge._native import anatomy, array_of, evaluate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

NON_FINITE = [sign + name for sign in ("", "-", "+") for name in ("inf", "infinity", "nan")]
# One literal, or upper-case names joined by `|`. A date such as 2024-01-31 is no subtraction.
LIKE_A_CONSTANT = r"[-+]?\.?\d([\w.]|(?<=[eEpP])[-+])*|[A-Z][A-Z\d_]*( *\| *\w+)*"
LIST_OF_BYTES = r"\[[-\d,\s]+\]"


def read(library: cb.Library, ty: cb.Type, word: str) -> Any:
    """The value of `word` for a parameter of type `ty`."""
    parts = anatomy(ty)
    match parts.kind:
        case "pointer" if parts.inner is not None:
            return None if word == "NULL" else read_pointer(library, ty, parts.inner, word)
        case "real" if word.lower() in NON_FINITE:
            return float(word)
        case "complex":
            return complex(word[:-1] + "j" if word.endswith("i") else word)
        case "integer" | "char" | "byte" | "wide" | "real":
            return evaluate(library, word)
        case _:
            return read_json(word)


def read_untyped(library: cb.Library, word: str) -> Any:
    """The value of `word` where no type is declared: a constant if it is one, and else text."""
    if len(word) > 1 and word[0] == word[-1] == '"':
        return word[1:-1]
    if word == "NULL":
        return None
    try:
        return evaluate(library, word) if word.isdecimal() or matches(LIKE_A_CONSTANT, word) else word
    except cb.DeclarationError:
        return word


def read_pointer(library: cb.Library, ty: cb.Type, target: cb.Type, word: str) -> Any:
    """An address, or new memory that holds what `word` says."""
    parts = anatomy(target)
    match parts.kind:
        case "void" | "byte" if word.startswith("[") and matches(LIST_OF_BYTES, word):
            return new_array(target, read_json(word))
        case "void" if not parts.is_const and not isinstance(handle := read_untyped(library, word), str):
            return cb.cast(ty, handle)
        case "void" | "byte" | "char":
            return new_array(target, os.fsencode(word) + b"\0")
        case "wide":
            return new_array(target, word)
        case "opaque":
            return cb.cast(ty, evaluate(library, word))
        case "struct" | "union" if not "".join(word.split()).startswith(("[[", "[{")):
            return cb.new(target, read_json(word))
        case _ if word.lstrip().startswith("["):
            return new_array(target, read_json(word))
        case _:
            return cb.new(target, read(library, target, word))


def new_array(element: cb.Type, items: Any) -> cb.Data:
    """An array of `element`, made from its items or its length. An array of void is one of bytes."""
    return cb.new("unsigned char[]" if anatomy(element).kind == "void" else array_of(element), items)


def matches(pattern: str, word: str) -> bool:
    import re

    return re.fullmatch(pattern, word) is not None


def read_json(word: str) -> Any:
    import json

    try:
        return json.loads(word)
    except (json.JSONDecodeError, RecursionError) as error:
        example = '{"x": 1} or [1, 2]'
        raise ValueError(f"expected JSON such as {example}, got {word!r}: {error}") from None
