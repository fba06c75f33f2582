"""Times callbridge beside its peers, and compares the results with the project's targets.

The speed-up column is against the faster of ctypes and dynamic cffi, or LuaJIT's interpreter.
`tests/run bench love` instead times cb.luajit against a hand-written cdef.
"""

import argparse
import os
from pathlib import Path

import instructions
import measure
import report
from rows import ROWS

parser = argparse.ArgumentParser(prog="tests/run bench", description=__doc__)
parser.add_argument("--only", choices=["python", "lua"], help="build and time one language")
parser.add_argument("--without", action="append", default=[], metavar="NAME", help="leave out a contender")
parser.add_argument(
    "--ffi", action="append", default=[], metavar="MODULE", help="also time this FFI for Lua 5.4"
)
parser.add_argument(
    "--chart", type=lambda path: Path(path).resolve(), metavar="FILE", help="write an SVG chart"
)
parser.add_argument("--instructions", action="store_true", help="count our own instructions instead")
parser.add_argument(
    "rows",
    nargs="*",
    metavar="ROW",
    help="part of a row's name, or: call value memory operation callback job start helper",
)
options = parser.parse_args()
os.chdir(os.environ["CALLBRIDGE_BENCH"])


def chosen(name, kind):
    return not options.rows or any(word in name or word == kind for word in options.rows)


timings = {}
for section, specifications, kinds in (
    ("Python", measure.python_contenders("."), None),
    (report.CALLING, measure.python_contenders("calling"), ["call"]),
    ("Lua", measure.lua_contenders(options.ffi), None),
):
    specifications = [s for s in specifications if s[0] not in options.without]
    rows = [row for row in ROWS if row.spelling(specifications[0][1]) and chosen(row.name, row.kind)]
    rows = [row for row in rows if kinds is None or row.kind in kinds]
    if not rows or not section.lower().startswith(options.only or ""):
        continue
    if options.instructions:
        for contender in filter(lambda s: s[0] in instructions.OURS, specifications):
            for name, number in instructions.count(contender, rows).items():
                print(section, contender[0], name, f"{number:.1f}", sep="\t", flush=True)
        continue
    contenders = [measure.Contender(*s) for s in specifications]
    timings[section] = {row.name: measure.time_row(row, contenders) for row in rows}
if options.instructions:
    raise SystemExit
if options.only != "lua":
    timings["Start-up"] = {
        name: measure.time_processes({c: commands[c] for c in commands if c not in options.without})
        for name, commands in measure.FIRST_CALLS.items()
        if chosen(name, "start")
    }
    timings["Helper"] = measure.time_apart("helper.py", *options.rows)
    if chosen("numba and quad", "numeric"):
        timings["as_ctypes"] = measure.time_apart("numeric.py")

for section, rows in timings.items():
    if rows:
        print(report.timings_table(section, rows))
print(report.targets_table(timings, options.ffi))
if options.chart:
    options.chart.write_text(report.chart(timings))
