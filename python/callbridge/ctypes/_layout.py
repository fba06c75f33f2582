"""Where ctypes has put the members of a Structure or a Union."""

import ctypes
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A member's type and offset, and a bit-field's lowest bit and width.
Member = tuple[type, int, tuple[int, int] | None]

Descriptor = type(type("Sample", (ctypes.Structure,), {"_fields_": [("x", ctypes.c_int)]}).x)  # type: ignore[attr-defined]


def members(record: "Any") -> list[Member]:
    """All the members of a class, with the inherited ones first."""
    base = record.__base__
    found = [] if base in (ctypes.Structure, ctypes.Union) else members(base)
    end = ctypes.sizeof(base) if found else 0
    fields = vars(record).get("_fields_", ())
    last = {field[0]: index for index, field in enumerate(fields)}
    for index, (name, kind, *width) in enumerate(fields):
        descriptor = vars(record).get(name)
        if last[name] == index and isinstance(descriptor, Descriptor):
            offset = descriptor.offset
            found.append(bit_field(kind, descriptor, *width) if width else (kind, offset, None))
        elif width:
            continue
        else:
            # Another member of the same name, or a property, has replaced its descriptor.
            align = min(ctypes.alignment(kind), getattr(record, "_pack_", 0) or sys.maxsize) or 1
            offset = 0 if issubclass(record, ctypes.Union) else end + -end % align
            found.append((kind, offset, None))
        end = offset + ctypes.sizeof(kind)
    return found


def bit_field(kind: type, descriptor: "Any", width: int) -> Member:
    lowest = descriptor.bit_offset if sys.version_info >= (3, 14) else descriptor.size & 0xFFFF
    return kind, max(descriptor.offset + lowest // 8, 0), (lowest % 8, width)
