"""One Python contender: python worker.py NAME

Reads lines of `count<TAB>code`, runs the code that many times, and answers `CPU seconds<TAB>result`.
"""

import importlib
import os
import re
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import everyday

HEADER = Path(__file__).with_name("bench.h").read_text()
FUNCTIONS = re.findall(r"^(?!typedef)\w[^(\n]*?(\w+)\(", HEADER, re.MULTILINE)
LIBRARY = os.environ["LD_LIBRARY_PATH"].split(":")[0] + "/libbench.so"
UNROLL = 10


def increment(value):
    return value + 1


def compare(a, b):
    return a[0] - b[0]


def native(blocking):
    import callbridge as cb

    lib = cb.load(LIBRARY, blocking=blocking)
    lib.declare(HEADER)
    return lib, dict(
        everyday.for_native(lib),
        half=lib.func("void halve_into(int, out int *)"),
        point=lib.point,
        p=lib.point(3, 4),
        numbers=cb.new("int[16]"),
        sixteen_ints=lib.type("int[16]"),
        new=cb.new,
        increment=cb.callback(lib.unary, increment),
        compare=cb.callback(lib.comparator, compare),
        map=cb.map,
        column=cb.new("double[100000]"),
        results=cb.new("double[100000]"),
    )


def through_ctypes(module):
    c = importlib.import_module(module)
    integer, double, address = c.c_int, c.c_double, c.c_void_p

    class Point(c.Structure):
        _fields_ = (("x", integer), ("y", integer))

    class Stream(c.Structure):
        _fields_ = (
            *(("next_in", address), ("avail_in", c.c_uint), ("total_in", c.c_ulong)),
            *(("next_out", address), ("avail_out", c.c_uint), ("total_out", c.c_ulong)),
        )

    unary = c.CFUNCTYPE(integer, integer)
    comparator = c.CFUNCTYPE(integer, c.POINTER(integer), c.POINTER(integer))
    lib = c.CDLL(LIBRARY)
    for name, (result, *parameters) in dict(
        nothing=[None],
        add=[integer] * 3,
        multiply=[double] * 3,
        mixed=[double, integer, double, c.c_long, c.c_float, c.c_short, double, c.c_uint, double],
        add_ten=[integer] * 11,
        first_byte=[integer, c.c_char_p],
        first_double=[double, c.POINTER(double)],
        last_int=[integer, c.POINTER(integer), integer],
        sum_point=[integer, Point],
        make_point=[Point, integer, integer],
        point_x=[integer, c.POINTER(Point)],
        get_point=[c.POINTER(Point)],
        halve_into=[None, integer, c.POINTER(integer)],
        sum_variadic=[integer, integer],
        call_back=[integer, unary, integer],
        sort_shuffled=[integer, comparator],
        open_table=[address],
        prepare=[address, address, c.c_char_p],
        sqlite3_bind_int=[integer, address, integer, integer],
        sqlite3_bind_double=[integer, address, integer, double],
        sqlite3_column_int=[integer, address, integer],
        sqlite3_column_double=[double, address, integer],
        **{f"sqlite3_{verb}": [integer, address] for verb in ("step", "reset", "finalize", "close")},
        scratch=[address, integer],
        open_stream=[c.POINTER(Stream)],
        deflate=[integer, c.POINTER(Stream), integer],
        deflateEnd=[integer, c.POINTER(Stream)],
    ).items():
        function = getattr(lib, name)
        function.restype, function.argtypes = result, parameters
    return lib, dict(
        everyday.for_ctypes(c, lib, unary),
        c_int=integer,
        double_at=double.from_buffer,
        box=c.pointer(integer()),
        point=Point,
        p=Point(3, 4),
        to_p=c.pointer(Point(3, 4)),
        numbers=(integer * 16)(),
        sixteen_ints=integer * 16,
        increment=unary(increment),
        compare=comparator(compare),
    )


def through_cffi(compiled):
    import cffi

    ffi = cffi.FFI()
    ffi.cdef(HEADER + everyday.HEADER)
    if compiled:
        here = str(Path(__file__).parent)
        ffi.set_source(
            "compiled", HEADER + everyday.HEADER, libraries=["bench"], library_dirs=["."], include_dirs=[here]
        )
        ffi.compile()
        from compiled import ffi, lib
    else:
        lib = ffi.dlopen(LIBRARY)
    to_p = ffi.new("point *", [3, 4])
    return lib, dict(
        everyday.for_cffi(ffi, lib),
        from_buffer=ffi.from_buffer,
        double_array=ffi.typeof("double[]"),
        box=ffi.new("int *"),
        one=ffi.cast("int", 1),
        point_pointer=ffi.typeof("point *"),
        p=to_p[0],
        to_p=to_p,
        numbers=ffi.new("int[16]"),
        sixteen_ints=ffi.typeof("int[16]"),
        new=ffi.new,
        increment=ffi.callback("unary", increment),
        compare=ffi.callback("comparator", compare),
    )


def glue(module):
    lib = importlib.import_module(module)
    return lib, dict(map_in_c=lib.map_in_c)


CONTENDERS = {
    "callbridge": lambda: native(blocking=None),
    "blocking=False": lambda: native(blocking=False),
    "cb.ctypes": lambda: through_ctypes("callbridge.ctypes"),
    "ctypes": lambda: through_ctypes("ctypes"),
    "cffi": lambda: through_cffi(compiled=False),
    "compiled cffi": lambda: through_cffi(compiled=True),
    "glue": lambda: glue("glue_releasing"),
    "glue, GIL held": lambda: glue("glue_holding"),
}


def sqlite_job(c):
    step, reset = c.sqlite3_step, c.sqlite3_reset
    bind_int, bind_double = c.sqlite3_bind_int, c.sqlite3_bind_double
    column_int, column_double = c.sqlite3_column_int, c.sqlite3_column_double
    database = c.open_table()
    insert = c.prepare(database, b"insert into t values (?, ?)")
    for i in range(100_000):
        bind_int(insert, 1, i)
        bind_double(insert, 2, i / 2)
        step(insert)
        reset(insert)
    select, total = c.prepare(database, b"select * from t"), 0
    while step(select) == 100:
        total += column_int(select, 0) + column_double(select, 1)
    c.sqlite3_finalize(insert)
    c.sqlite3_finalize(select)
    c.sqlite3_close(database)
    return total


def zlib_job(c):
    deflate, pointer, source, sink = c.deflate, c.open_stream(), c.scratch(0), c.scratch(1)
    stream = pointer[0]
    for _ in range(16384):
        stream.next_in, stream.avail_in, stream.next_out, stream.avail_out = source, 64, sink, 65536
        deflate(pointer, 0)
    total = stream.total_in
    c.deflateEnd(pointer)
    return total


def names_for(contender):
    import numpy

    lib, names = CONTENDERS[contender]()
    functions = SimpleNamespace(**{name: getattr(lib, name) for name in FUNCTIONS if hasattr(lib, name)})
    return dict(
        **names,
        **vars(functions),
        lib=lib,
        short=b"a short string",
        text="a short string",
        megabyte=b"a" * 2**20,
        array=numpy.ones(1000),
        ten=list(range(1, 11)),
        million=list(range(1, 1_000_001)),
        sqlite_job=lambda: sqlite_job(functions),
        zlib_job=lambda: zlib_job(functions),
    )


def run(names, count, code):
    """Names become locals and the loop is unrolled, so that little but the code is timed."""
    used = sorted(names.keys() & set(re.findall(r"\w+", code)))
    unroll = UNROLL if count % UNROLL == 0 else 1
    body = "; ".join([code] * (unroll - 1) + [code if " = " in code else f"result = {code}"])
    scope = {}
    loop = f"for _ in range({count // unroll}): {body}"
    exec(f"def loop({', '.join(used)}, result=None):\n {loop}\n return result", scope)
    started = time.process_time()
    os.getppid()  # instructions.py counts between these two
    result = scope["loop"](*map(names.get, used))
    os.getppid()
    return time.process_time() - started, float(result) if isinstance(result, int | float) else "nan"


if __name__ == "__main__":
    sys.path.insert(0, ".")
    names = names_for(sys.argv[1])
    for line in sys.stdin:
        count, code = line.rstrip("\n").split("\t")
        print(*run(names, int(count), code), sep="\t", flush=True)
