"""What a call gave, as plain values and as text."""

from __future__ import annotations

import callbridge as cb
from callbridge._native import anatomy, is_readable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TEXT = frozenset(["char", "wide"])
RECORDS = frozenset(["struct", "union"])


def plain(value: Any, follow: frozenset[str] = TEXT | RECORDS) -> Any:
    """`value` as JSON can hold it. Pointers to the kinds in `follow` give their contents."""
    if isinstance(value, cb.Data):
        return contents(value, follow)
    if isinstance(value, complex):
        return [plain(value.real), plain(value.imag)]
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return str(value) if isinstance(value, float) and not abs(value) < float("inf") else value


def contents(data: cb.Data, follow: frozenset[str]) -> Any:
    parts = anatomy(cb.typeof(data))
    inner = anatomy(parts.inner) if parts.inner is not None else parts
    if parts.kind == "pointer" and not (inner.kind in follow and is_readable(data)):
        return hex(cb.address(data))
    if parts.kind == "array" and inner.kind not in TEXT:
        return [plain(item, follow & TEXT) for item in data]
    match inner.kind:
        case "struct" | "union":
            # Records may point at each other for ever, and in a union any member may be the wrong one.
            follow = follow & TEXT if inner.kind == "struct" else frozenset()
            return {name: plain(data[name], follow) for name in inner.fields}
        case "char" if inner is not parts:
            return plain(cb.bytes(data))
        case "wide" if inner is not parts:
            return cb.string(data)
        case _:
            return plain(data.value)


def show(value: Any) -> str:
    """A plain value for people: text as it is, and anything else as JSON."""
    if value is None:
        return "NULL"
    return str(value) if type(value) in (str, int, float) else as_json(value, ensure_ascii=False)


def as_json(value: Any, ensure_ascii: bool) -> str:
    import json

    return json.dumps(value, ensure_ascii=ensure_ascii)
