"""What header code or a method costs against a direct call that does the same, in Python and in Lua."""

import re
import subprocess
import time
import timeit
from pathlib import Path

import callbridge as cb

HEADERS = [str(Path(__file__).with_name(name)) for name in ("bench.h", "relative.h")]
ROWS = [
    ("Wrapper macro", "ADD(1, 2)", "add(1, 2)"),
    ("Wrapper macro, pointer", "POINT_X(p)", "point_x(p)"),
    ("Macro that reads a field", "X_OF(p)", "point_x(p)"),
    ("Inline wrapper", "add_wrapped(1, 2)", "add(1, 2)"),
    ("Inline, integers", "add_inline(1, 2)", "add(1, 2)"),
    ("Inline, doubles", "multiply_inline(1.5, 2.5)", "multiply(1.5, 2.5)"),
    ("Inline, pointer", "point_x_inline(p)", "point_x(p)"),
    ("Inline, struct argument", "sum_point_inline(p)", "sum_point(p)"),
    ("Inline, struct result", "make_point_inline(1, 2)", "make_point(1, 2)"),
    ("Method", "it:plus(2)", "lib.tally_plus(it, 2)"),
]
TURNS, CALLS = 9, 100_000
LUA = """
local lib = require("callbridge").load("bench", {{ header = {{ "{0}", "{1}" }} }})
local p, it, least = lib.point(3, 4), lib.get_tally(), math.huge
local {name} = lib.{name}
for _ = 1, {turns} do
  local start = os.clock()
  for _ = 1, {calls} do {code} end
  least = math.min(least, os.clock() - start)
end
print(least)
"""


def function_in(code):
    return re.match(r"\w+(?=\()", code)[0] if re.match(r"\w+\(", code) else "add"


def in_python(code):
    # Both sides release the GIL, as all calls do but those of short functions.
    lib, name = cb.load("bench", header=HEADERS, blocking=True), function_in(code)
    names = {"lib": lib, name: lib[name], "p": lib.point(3, 4), "it": lib.get_tally()}
    timer = timeit.Timer(code.replace(":", "."), timer=time.process_time, globals=names)
    return min(timer.repeat(TURNS, CALLS)), repr(eval(code.replace(":", "."), names))


def in_lua(code):
    program = LUA.format(*HEADERS, name=function_in(code), code=code, turns=TURNS, calls=CALLS)
    return float(subprocess.check_output(["lua5.4", "-e", program])), None


def cell(language, ours, direct):
    turns = [(language(ours), language(direct)) for _ in range(3)]
    (our_time, our_result), (direct_time, direct_result) = map(min, zip(*turns, strict=True))
    assert our_result == direct_result, (ours, our_result, direct_result)
    return f"{our_time / CALLS * 1e9:.0f} ns, {our_time / direct_time:.1f}x"


print("| Code | Python | Lua 5.4 |\n| --- | --- | --- |")
for name, *codes in ROWS:
    print("|", name, "|", cell(in_python, *codes), "|", cell(in_lua, *codes), "|")
