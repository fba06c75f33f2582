"""Takes the timings. Contenders are separate processes that take turns, so drift hits them all alike."""

import json
import resource
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
SLICE = 0.01  # seconds of each turn
ROUNDS = 9
ROUNDS_OF_LONG_JOBS = 3


class Contender:
    def __init__(self, name, family, *command):
        self.name, self.family = name, family
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def run(self, row, count):
        """The CPU seconds of `count` runs of the row, whose result is checked."""
        print(count, row.spelling(self.family), sep="\t", file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline() or sys.exit(f"{self.name} failed on {row.name}")
        seconds, result = map(float, answer.split())
        if row.result not in (None, result):
            sys.exit(f"{self.name} gave {result} for {row.name}, not {row.result}")
        return seconds

    def count_for_a_slice(self, row):
        count = 1
        while (seconds := self.run(row, count)) < SLICE / 5 and count < 10**8:
            count *= 10
        return count * max(1, min(5, round(SLICE / max(seconds, 1e-9)))), seconds


def python_contenders(folder):
    """Those that call the benchmark's library in this folder."""
    families = {
        "native": ["callbridge", "blocking=False"],
        "ctypes": ["cb.ctypes", "ctypes"],
        "cffi": ["cffi", "compiled cffi"],
        "glue": ["glue", "glue, GIL held"],
    }
    command = "env", f"LD_LIBRARY_PATH={Path(folder).resolve()}", sys.executable, HERE / "worker.py"
    return [(name, family, *command, name) for family in families for name in families[family]]


def lua_contenders(other_modules):
    worker = HERE / "worker.lua"
    return [
        ("callbridge", "lua", "lua5.4", worker, "callbridge"),
        ("cb.ffi", "ffi", "lua5.4", worker, "callbridge.ffi"),
        ("LuaJIT -joff", "ffi", "luajit", "-joff", worker, "ffi"),
        ("LuaJIT", "ffi", "luajit", worker, "ffi"),
        ("glue", "glue", "lua5.4", worker, "glue"),
        *((module, "ffi", "lua5.4", worker, module) for module in other_modules),
    ]


def time_row(row, contenders):
    """Each contender's best time for one operation, in nanoseconds."""
    plans = {c: c.count_for_a_slice(row) for c in contenders if row.spelling(c.family)}
    long = any(seconds > 10 * SLICE for _, seconds in plans.values())
    turns = [
        {c.name: c.run(row, count) / count / row.operations * 1e9 for c, (count, _) in plans.items()}
        for _ in range(ROUNDS_OF_LONG_JOBS if long else ROUNDS)
    ]
    return {c.name: min(turn[c.name] for turn in turns) for c in plans}


def time_process(command):
    """The seconds that the command prints on a line starting `took`, or else its whole CPU time."""

    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return float(output.split()[1]) if output.startswith("took") else used() - before


def time_processes(commands):
    turns = [{name: time_process(command) * 1e9 for name, command in commands.items()} for _ in range(ROUNDS)]
    return {name: min(turn[name] for turn in turns) for name in commands}


def time_apart(script, *words):
    """The timings that a script prints. It runs apart, since a pool's workers import their program."""
    command = [sys.executable, HERE / script, *words]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def python(code, setup="pass"):
    timed = f"from time import thread_time as now; {setup}; t = now(); {code}; print('took', now() - t)"
    return [sys.executable, "-c", timed]


WITH_CTYPES = "import ctypes as c; f = c.CDLL('libm.so.6').cos; f.restype = c.c_double; f(c.c_double(0))"
FIRST_CALLS = {
    "import and first call": {
        "callbridge": python("import callbridge as cb; cb.load('m').func('double cos(double)')(0)"),
        "cb.ctypes": python(WITH_CTYPES.replace("ctypes", "callbridge.ctypes")),
        "ctypes": python(WITH_CTYPES),
        "cffi": python(
            "import cffi; f = cffi.FFI(); f.cdef('double cos(double);'); f.dlopen('libm.so.6').cos(0)"
        ),
    },
    "sqlite3.h and first call": {
        "callbridge": python(
            "cb.load('sqlite3', header='sqlite3.h').sqlite3_libversion_number()", "import callbridge as cb"
        ),
        "gcc": ["gcc", "-fsyntax-only", "-include", "sqlite3.h", "-xc", "/dev/null"],
    },
    "shell, whole process": {
        "callbridge": [Path(sys.executable).with_name("callbridge"), "call", "m", "double cos(double)", "0"],
        "ctypes": [sys.executable, "-c", WITH_CTYPES],
    },
}
