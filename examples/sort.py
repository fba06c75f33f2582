"""Sorts records with the C library's qsort and a Python comparator."""

import callbridge as cb

c = cb.load("c", header="stdlib.h")
c.declare("typedef struct { const char *name; int height; } peak;")
peak_pointer = c.type("const peak *")


def by_height(a, b):
    return cb.cast(peak_pointer, a).height - cb.cast(peak_pointer, b).height


peaks = c.new("peak[]", [["Ararat", 5137], ["Olympus", 2918], ["Erciyes", 3917]])
c.qsort(peaks, len(peaks), cb.sizeof(c.peak), by_height)
for peak in peaks:
    print(cb.string(peak.name), peak.height)
