"""What code in a header costs against a direct call that does the same, in Python and in Lua."""

import subprocess
import time
import timeit
from pathlib import Path

import callbridge as cb

HEADERS = [str(Path(__file__).with_name(name)) for name in ("bench.h", "header_code.h")]
ROWS = [
    ("Wrapper macro", "ADD", "add", "1, 2"),
    ("Wrapper macro, pointer", "POINT_X", "point_x", "p"),
    ("Macro that reads a field", "X_OF", "point_x", "p"),
    ("Inline wrapper", "add_wrapped", "add", "1, 2"),
    ("Inline, integers", "add_inline", "add", "1, 2"),
    ("Inline, doubles", "multiply_inline", "multiply", "1.5, 2.5"),
    ("Inline, pointer", "point_x_inline", "point_x", "p"),
    ("Inline, struct argument", "sum_point_inline", "sum_point", "p"),
    ("Inline, struct result", "make_point_inline", "make_point", "1, 2"),
]
TURNS, CALLS = 9, 100_000
LUA = """
local lib = require("callbridge").load("bench", {{ header = {{ "{0}", "{1}" }} }})
local p, least = lib.point(3, 4), {{ math.huge, math.huge }}
for _ = 1, {turns} do
  for index, f in ipairs {{ lib.{ours}, lib.{direct} }} do
    local start = os.clock()
    for _ = 1, {calls} do f({arguments}) end
    least[index] = math.min(least[index], os.clock() - start)
  end
end
print(least[1], least[2])
"""


def in_python(ours, direct, arguments):
    lib = cb.load("bench", header=HEADERS)
    names = {"ours": lib[ours], "direct": lib[direct], "p": lib.point(3, 4)}
    assert eval(f"repr(ours({arguments})) == repr(direct({arguments}))", names)
    timers = [
        timeit.Timer(f"{f}({arguments})", timer=time.process_time, globals=names) for f in ("ours", "direct")
    ]
    return map(min, zip(*([timer.timeit(CALLS) for timer in timers] for _ in range(TURNS)), strict=True))


def in_lua(ours, direct, arguments):
    program = LUA.format(*HEADERS, ours=ours, direct=direct, arguments=arguments, turns=TURNS, calls=CALLS)
    return map(float, subprocess.check_output(["lua5.4", "-e", program]).split())


print("| Code | Python | Lua 5.4 |\n| --- | --- | --- |")
for name, *row in ROWS:
    times = [tuple(language(*row)) for language in (in_python, in_lua)]
    cells = [f"{ours / CALLS * 1e9:.0f} ns, {ours / direct:.1f}x" for ours, direct in times]
    print("|", " | ".join([name, *cells]), "|")
