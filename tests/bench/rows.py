"""The benchmark's rows: what is timed, and how each family of contenders spells it at its fastest."""

from dataclasses import dataclass, field

from everyday import CALLS, OPERATIONS, SAME


@dataclass(frozen=True)
class Row:
    """`code` is both Python and Lua. `spellings` replaces it for a family; None leaves one out."""

    kind: str
    name: str
    code: str | None
    result: float | None = None
    spellings: dict[str, str | None] = field(default_factory=dict)
    operations: int = 1

    def spelling(self, family):
        return self.spellings.get(family, self.code)


def row(kind, name, code, result=None, *, glue=None, operations=1, **spellings):
    """The families are native, ctypes, cffi and glue in Python, and lua, ffi and glue in Lua."""
    return Row(kind, name, code, result, {"glue": code if glue is True else glue, **spellings}, operations)


def list_row(name, items, count):
    return row(
        "call",
        name,
        f"last_int({items}, {count})",
        count,
        ctypes=f"last_int((c_int * {count})(*{items}), {count})",
        ffi=f"last_int(int_array({count}, {items}), {count})",
    )


def lua_row(name, code, result=None, **spellings):
    """An operation that is timed only in Lua."""
    return row("operation", name, None, result, **{"lua": code, "ffi": code, **spellings})


def python_row(kind, name, ours, in_ctypes, in_cffi, result=None):
    in_ctypes, in_cffi = (ours if code is SAME else code for code in (in_ctypes, in_cffi))
    return row(kind, name, None, result, native=ours, ctypes=in_ctypes, cffi=in_cffi)


ROWS = [
    row("call", "no arguments", "nothing()", glue=True),
    row("call", "2 integers", "add(1, 2)", 3, glue=True),
    row("call", "2 doubles", "multiply(1.5, 2.0)", 3, glue=True),
    row("call", "8 mixed", "mixed(1, 2.0, 3, 4.0, 5, 6.0, 7, 8.0)", 36, glue=True),
    row("call", "10 integers", "add_ten(1, 2, 3, 4, 5, 6, 7, 8, 9, 10)", 55, glue=True),
    row("call", "short string", "first_byte(short)", 97, glue=True),
    row("call", "1 MB string", "first_byte(megabyte)", 97, glue=True),
    row(
        "call",
        "short str",
        "first_byte(text.encode())",
        97,
        native="first_byte(text)",
        lua=None,
        ffi=None,
    ),
    row(
        "call",
        "numpy array",
        None,
        1,
        native="first_double(array)",
        ctypes="first_double(double_at(array))",
        cffi="first_double(from_buffer(double_array, array))",
    ),
    list_row("list of 10", "ten", 10),
    list_row("list of 1,000,000", "million", 1_000_000),
    row("call", "struct argument", "sum_point(p)", 7),
    row("call", "struct result", "make_point(1, 2)"),
    row("call", "struct pointer", "point_x(p)", 3, cffi="point_x(to_p)", ctypes="point_x(to_p)"),
    row("call", "pointer result", "get_point()"),
    row("call", "out-parameter", "halve_into(8, box) or box[0]", 4, native="half(8)", lua="half(8)"),
    row(
        "call",
        "variadic",
        "sum_variadic(3, 1, 1, 1)",
        3,
        cffi="sum_variadic(3, one, one, one)",
        ffi="sum_variadic(3, one, one, one)",
    ),
    row("call", "lib.f(...)", "lib.add(1, 2)", 3, glue=True),
    row("memory", "field get", "p.x", 3),
    row("memory", "field set", "p.y = 4"),
    row("memory", "index get", "numbers[2]", 0),
    row("memory", "index set", "numbers[3] = 5"),
    row("memory", "new struct", "point()", cffi="new(point_pointer)"),
    row("memory", "new array", "sixteen_ints()", cffi="new(sixteen_ints)"),
    row(
        "memory",
        "new from text",
        'new("int[16]")',
        ctypes="(c_int * 16)()",
    ),
    lua_row("nested field get", "edge.to.x", 0),
    lua_row("nested field set", "edge.to.y = 4"),
    lua_row("element's field", "points[2].x", 0),
    lua_row("two fields of each element", "sweep(many)", 0, operations=1000),
    lua_row("field through a pointer", "to_p.x", 0),
    lua_row("double field set", "edge.weight = 1.5"),
    lua_row("bit-field get", "edge.flag", 0),
    lua_row("bit-field set", "edge.flag = 0"),
    lua_row("struct field set", "edge.from = p"),
    lua_row("pointer field get", "edge.at"),
    lua_row("pointer field set", "edge.at = p"),
    lua_row("char * store", "edge.name = short"),
    lua_row("char[] store", "edge.tag = short"),
    lua_row("string of an array", "text_of(bytes)"),
    lua_row("string of a result", "text_of(greeting())"),
    lua_row("cast to a type", "cast(int_pointer, numbers)"),
    lua_row("cast to text", 'cast("int *", to_p)'),
    lua_row("pointer + n", "to_p + 1"),
    lua_row("pointer ==", "to_p == p"),
    lua_row("global get", "lib.counter", 0),
    lua_row("global set", "lib.counter = 0"),
    lua_row("constant", "lib.ANSWER", 42),
    lua_row("new from items", "point(3, 4)"),
    lua_row("new from names", "point(by_name)"),
    lua_row("sizeof", "sizeof(point)", 8),
    lua_row("typeof", "typeof(p)"),
    lua_row("errno", "errno()"),
    lua_row("gc", "gc(get_point(), ignore)"),
    lua_row("method", "v:first()", 1),
    lua_row("operator", "v + v"),
    lua_row("function pointer", "negate(1)", -1),
    row("callback", "callback", "call_back(increment, 1000)", 1000, operations=1000),
    row("thread", "callback on a new thread", None, 1, lua="call_back_on_thread(increment)"),
    row("thread", "2 integers, after that", None, 3, lua="add(1, 2)"),
    row("thread", "start and wait", None, 3, lua="start(add, 1, 2):wait()"),
    row(
        "thread",
        "callback on a C thread",
        "on_thread(increment, 10000)",
        10000,
        lua=None,
        ffi=None,
        operations=10000,
    ),
    *(python_row("value", *call) for call in CALLS),
    *(python_row("operation", *operation) for operation in OPERATIONS),
    row("job", "sort 10,000", "sort_shuffled(compare)", 9999),
    row("job", "SQLite 100,000", "sqlite_job()", 1.5 * sum(range(100_000))),
    row("job", "zlib stream", "zlib_job()", 64 * 16384),
    row(
        "map",
        "map",
        None,
        native="map(halve, column, out=results)",
        lua="map(halve, column, { out = results })",
        glue="map_in_c()",
        operations=100_000,
    ),
]
