"""Python's other operations, one row for each in the manual, and the names that the rows use."""

import array
import copy
from pathlib import Path

HEADER = Path(__file__).with_name("everyday.h").read_text()
SAME = object()

# The name, our spelling, ctypes', cffi's, and the result. None leaves a peer out.
OPERATIONS = [
    ("double field", "n.weight", SAME, SAME, 0),
    ("double field set", "n.weight = 0.0", SAME, SAME),
    ("64-bit field set", "n.big = 1 << 40", SAME, SAME),
    ("bool field", "n.is_set", SAME, SAME, 0),
    ("bit-field", "n.flags", SAME, SAME, 0),
    ("bit-field set", "n.flags = 0", SAME, SAME),
    ("enum field", "n.colour", SAME, SAME, 0),
    ("nested field", "n.at.x", SAME, SAME, 0),
    ("nested field set", "n.at.y = 1.0", SAME, SAME),
    ("array field", "n.values[2]", SAME, SAME, 0),
    ("array field set", "n.values[3] = 4", SAME, SAME),
    ("struct field set", "n.at = v", SAME, SAME),
    ("struct field set from a tuple", "n.at = (0.0, 2.0, 3.0)", SAME, SAME),
    ("union field", "w.real", SAME, SAME, 0),
    ("field through a pointer", "c_node.id", "c_node[0].id", SAME, 7),
    ("field set through a pointer", "c_node.id = 7", "c_node[0].id = 7", SAME),
    ("pointer field", "c_node.next", "c_view.next", SAME),
    ("linked pointer field", "linked.next", SAME, SAME),
    ("two links", "c_node.next.next.id", "c_node[0].next[0].next[0].id", SAME, 7),
    ("pointer field set", "n.next = other", "n.next = to_other", "n.next = to_other"),
    (
        "pointer field set, in turn",
        "m.next = other; m.next = linked",
        *["m.next = to_other; m.next = to_linked"] * 2,
    ),
    ("pointer field set to C's", "m.next = c_node", SAME, SAME),
    ("pointer field set to NULL", "blank.user = None", SAME, "blank.user = NULL"),
    ("char * field as bytes", "as_bytes(c_node.label)", "c_view.label", "string(c_node.label)"),
    (
        "char * field as text",
        "string(c_node.label)",
        "c_view.label.decode()",
        "string(c_node.label).decode()",
    ),
    ("char * field set", "m.label = short", SAME, None),
    ("char[] field as bytes", "as_bytes(c_node.name)", "c_view.name", "string(c_node.name)"),
    ("char[] field set", "n.name = short", SAME, SAME),
    ("char[] field equals", "c_node.name == name", "c_view.name == name", "string(c_node.name) == name", 1),
    ("missing field", "getattr(n, 'absent', 0)", SAME, SAME, 0),
    ("box value", "cell.value", SAME, "cell[0]", 0),
    ("box value set", "cell.value = 0", SAME, "cell[0] = 0"),
    ("pointer index", "to_ints[2]", SAME, SAME, 0),
    ("double index", "doubles[2]", SAME, SAME, 0),
    ("2-D index", "grid[2][3]", SAME, SAME, 0),
    ("struct element field", "vecs[2].x", SAME, SAME, 0),
    ("struct element set", "vecs[3] = v", SAME, SAME),
    ("len", "len(ints)", SAME, SAME, 100),
    ("sum of 100", "sum(ints)", SAME, SAME, 0),
    ("list of 100", "unpack(ints)", "ints[:]", "unpack(ints, 100)"),
    ("slice", "ints[10:20]", SAME, SAME),
    ("slice set", "spare[0:10] = ten", SAME, SAME),
    ("pointer arithmetic", "to_ints + 2", "byref(ints, 8)", SAME),
    ("pointer difference", "to_ints - to_ints", None, SAME, 0),
    ("pointer comparison", "c_node == c_node", None, SAME, 1),
    ("pointer truth", "not c_node", SAME, SAME, 0),
    ("pointer hash", "hash(c_node) * 0", None, SAME, 0),
    ("cast", "cast(int_pointer, doubles)", "cast(doubles, int_pointer)", SAME),
    ("cast from text", "cast('int *', doubles)", "cast(doubles, POINTER(c_int))", SAME),
    ("cast of an address", "cast(int_pointer, 8192)", "cast(8192, int_pointer)", SAME),
    ("cast of a number", "cast(c_int, 3)", "c_int(3).value", "int(cast(c_int, 3))", 3),
    ("lib.cast", "lib.cast('vec *', doubles)", "cast(doubles, POINTER(vec))", "ffi.cast('vec *', doubles)"),
    ("addressof", "addressof(v)", "byref(v)", SAME),
    ("addressof a field", "addressof(n, 'at')", "byref(n, node.at.offset)", SAME),
    ("address", "address(v)", "addressof(v)", "int(cast(uintptr, addressof(v)))"),
    ("sizeof", "sizeof(vec)", SAME, SAME, 24),
    ("sizeof data", "sizeof(v)", SAME, SAME, 24),
    ("sizeof text", "sizeof('double')", None, SAME, 8),
    ("alignof", "alignof(vec)", "alignment(vec)", SAME, 8),
    ("offsetof", "offsetof(vec, 'z')", "vec.z.offset", SAME, 16),
    ("typeof", "typeof(v)", None, SAME),
    ("new box", "c_int(5)", SAME, "new(int_pointer, 5)"),
    ("new box from text", "new('int', 5)", "c_int(5)", "new('int *', 5)"),
    ("lib.new", "lib.new('vec')", "vec()", "ffi.new('vec *')"),
    ("new struct from items", "vec(1.0, 2.0, 3.0)", SAME, "new(vec_pointer, (1.0, 2.0, 3.0))"),
    ("new struct from keywords", "vec(x=1.0, z=3.0)", SAME, "new(vec_pointer, parts)"),
    ("new struct from a dict", "vec(parts)", "vec(**parts)", "new(vec_pointer, parts)"),
    ("new large struct", "node()", SAME, "new(node_pointer)"),
    ("new array from a list", "new('int[]', ten)", "(c_int * 10)(*ten)", SAME),
    ("new array of a length", "new('char[]', 256)", "(c_char * 256)()", SAME),
    ("new 4 KB buffer", "new('char[]', 4096)", "(c_char * 4096)()", SAME),
    ("new from bytes", "new('char[]', short)", "create_string_buffer(short)", SAME),
    ("new wide text", "new('wchar_t[]', text)", "create_unicode_buffer(text)", SAME),
    ("new array of strings", "new('const char *[]', words)", "(c_char_p * 3)(*words)", None),
    ("copy", "copy(v)", "vec.from_buffer_copy(v)", "new(vec_pointer, v)"),
    ("unpack a struct", "unpack(v)", "{'x': v.x, 'y': v.y, 'z': v.z}", "{'x': v.x, 'y': v.y, 'z': v.z}"),
    ("string", "string(c_text)", "string_at(c_text).decode()", "string(c_text).decode()"),
    ("bytes", "as_bytes(c_text)", "string_at(c_text)", "string(c_text)"),
    ("bytes of a length", "as_bytes(c_text, 8)", "string_at(c_text, 8)", "unpack(c_text, 8)"),
    ("wide string", "string(wide)", "wide.value", SAME),
    ("memoryview of a struct", "memoryview(v)", SAME, "buffer(to_v)"),
    ("memoryview of an array", "memoryview(ints)", SAME, "buffer(ints)"),
    ("buffer", "buffer(c_text, 8)", "memoryview((c_char * 8).from_address(c_text))", SAME),
    ("numpy view", "asarray(doubles)", SAME, "frombuffer(buffer(doubles))"),
    (
        "view of a bytearray",
        "cast(int_pointer, room)",
        "c_int.from_buffer(room)",
        "from_buffer(int_pointer, room)",
    ),
    ("gc", "gc(take(8), give_back)", None, SAME),
    ("handle", "handle(ten)", None, "new_handle(ten)"),
    ("from_handle", "from_handle(held)", "cast(held, py_object).value", SAME),
    ("errno", "errno() * 0", "get_errno() * 0", "ffi.errno * 0", 0),
    ("global", "lib.level", "level.value", SAME, 3),
    ("global set", "lib.level = 3", "level.value = 3", SAME),
    ("global struct field", "lib.origin.x", "origin.x", SAME, 0),
    ("global array", "lib.table[2]", "table[2]", SAME, 0),
    ("constant", "lib.LIMIT", None, SAME, 100),
    ("missing name", "hasattr(lib, 'absent')", SAME, SAME, 0),
    ("numpy scalar to a field", "m.id = int64", SAME, SAME),
    ("numpy index", "ints[int64]", SAME, SAME, 0),
    ("new callback", "callback(unary, plain)", "unary(plain)", SAME),
]

# The same, for calls with other kinds of value.
CALLS = [
    ("numpy integer argument", "subtract(int32, int64)", SAME, SAME, 1),
    ("numpy float argument", "scale(float64)", SAME, SAME, 3),
    ("numpy float32 argument", "scale(float32)", SAME, SAME, 3),
    ("keyword arguments", "subtract(left=3, right=2)", "subtract(3, 2)", "subtract(3, 2)", 1),
    ("bytearray argument", "first_of(room)", "first_of(byte_at(room))", "first_of(from_buffer(room))", 0),
    (
        "array.array argument",
        "sum_of(packed, 10)",
        "sum_of(int_at(packed), 10)",
        "sum_of(from_buffer(int_pointer, packed), 10)",
        11,
    ),
    ("tuple argument", "sum_of(pair, 2)", "sum_of((c_int * 2)(*pair), 2)", SAME, 3),
    ("wide text argument", "wide_first(text)", SAME, SAME, 97),
    ("struct argument from a tuple", "length((1.0, 2.0, 3.0))", "length(vec(1.0, 2.0, 3.0))", SAME, 6),
    ("text result", "get_str()", "get_text().decode()", "string(get_text()).decode()"),
    ("checked result", "checked(3, 2)", "subtract(3, 2) < 0 or 1", "subtract(3, 2) < 0 or 1", 1),
    ("checked length", "bounded(ints, 100)", "sum_of(ints, 100)", "sum_of(ints, 100)", 0),
    ("format", "print_to(letters, b'%d %s', 1, short)", SAME, "print_to(letters, b'%d %s', one, c_text)", 37),
    ("function pointer call", "hook(1)", SAME, SAME, 1),
    (
        "function as an argument",
        "call_back(plain, 0)",
        "call_back(unary(plain), 0)",
        "call_back(callback(unary, plain), 0)",
        0,
    ),
    ("function field call", "c_node.hook(1)", "c_view.hook(1)", SAME, 1),
]


def plain(value):
    return value + 1


def common(lib):
    import numpy

    functions = "take give_back subtract scale first_of wide_first sum_of length on_thread print_to get_text"
    return dict(
        {name: getattr(lib, name) for name in functions.split()},
        parts={"x": 1.0, "z": 3.0},
        words=[b"one", b"two", b"three"],
        name=b"a name",
        pair=(1, 2),
        room=bytearray(64),
        packed=array.array("i", range(1, 11)),
        plain=plain,
        asarray=numpy.asarray,
        frombuffer=numpy.frombuffer,
        int32=numpy.int32(3),
        int64=numpy.int64(2),
        float64=numpy.float64(1.5),
        float32=numpy.float32(1.5),
    )


def for_native(lib):
    import callbridge as cb

    lib.declare(HEADER)
    operations = (
        "cast addressof address sizeof alignof offsetof typeof string buffer unpack gc handle from_handle"
    )
    ints, other = cb.new("int[100]"), lib.node()
    return dict(
        common(lib),
        **{name: getattr(cb, name) for name in [*operations.split(), "errno", "callback"]},
        **{name: lib.node() for name in ["n", "m", "blank"]},
        as_bytes=cb.bytes,
        copy=copy.copy,
        vec=lib.vec,
        node=lib.node,
        unary=lib.unary,
        c_int=lib.type("int"),
        int_pointer=lib.type("int *"),
        other=other,
        linked=lib.node(next=other),
        v=lib.vec(),
        w=lib.word(),
        cell=cb.new("int"),
        ints=ints,
        to_ints=ints + 0,
        spare=cb.new("int[100]"),
        doubles=cb.new("double[100]"),
        grid=cb.new("int[4][4]"),
        vecs=lib.new("vec[8]"),
        wide=cb.new("wchar_t[]", "a short string"),
        letters=cb.new("char[64]"),
        held=cb.handle([]),
        c_node=lib.get_node(),
        c_text=lib.get_text(),
        hook=lib.get_hook(),
        get_str=lib.func("str get_text(void)"),
        checked=lib.func("subtract", fails_on="< 0"),
        on_thread=lib.func("on_thread", blocking=True),
        bounded=lib.func("int sum_of(const int values[count], int count)"),
        print_to=lib.func("int print_to(char *, const char *, ...) __attribute__((format(printf, 2, 3)))"),
    )


def for_ctypes(c, lib, unary):
    integer, double, address = c.c_int, c.c_double, c.c_void_p

    class Vec(c.Structure):
        _fields_ = (("x", double), ("y", double), ("z", double))

    class Word(c.Union):
        _fields_ = (("whole", integer), ("real", c.c_float))

    class Node(c.Structure):
        pass

    Node._fields_ = (
        *(("id", integer), ("weight", double), ("scale", c.c_float), ("big", c.c_longlong)),
        # ctypes before 3.14 would give the bit-field a word of its own.
        *(("is_set", c.c_bool), ("flags", c.c_ubyte, 3), ("colour", integer), ("at", Vec)),
        *(("values", integer * 8), ("name", c.c_char * 16), ("label", c.c_char_p)),
        *(("next", c.POINTER(Node)), ("user", address), ("hook", unary)),
    )
    for name, (result, *parameters) in dict(
        get_node=[c.POINTER(Node)],
        get_text=[c.c_char_p],
        get_hook=[unary],
        subtract=[integer] * 3,
        scale=[double] * 2,
        first_of=[integer, c.POINTER(c.c_ubyte)],
        wide_first=[integer, c.c_wchar_p],
        sum_of=[integer, c.POINTER(integer), integer],
        length=[double, Vec],
        on_thread=[integer, unary, integer],
    ).items():
        function = getattr(lib, name)
        function.restype, function.argtypes = result, parameters
    operations = "cast POINTER byref addressof sizeof alignment string_at get_errno py_object c_char c_char_p"
    ints, other, letters = (integer * 100)(), Node(), c.create_string_buffer(b"a short string")
    linked = Node(next=c.pointer(other))
    return dict(
        common(lib),
        **{
            name: getattr(c, name)
            for name in [*operations.split(), "create_string_buffer", "create_unicode_buffer"]
        },
        **{name: Node() for name in ["n", "m", "blank"]},
        vec=Vec,
        node=Node,
        unary=unary,
        int_pointer=c.POINTER(integer),
        to_other=c.pointer(other),
        linked=linked,
        to_linked=c.pointer(linked),
        v=Vec(),
        w=Word(),
        cell=integer(),
        ints=ints,
        to_ints=c.cast(ints, c.POINTER(integer)),
        spare=(integer * 100)(),
        doubles=(double * 100)(),
        grid=(integer * 4 * 4)(),
        vecs=(Vec * 8)(),
        wide=c.create_unicode_buffer("a short string"),
        letters=(c.c_char * 64)(),
        held=id(other),
        c_node=lib.get_node(),
        c_view=lib.get_node()[0],
        c_text=c.addressof(letters),
        _letters=letters,
        hook=lib.get_hook(),
        level=integer.in_dll(lib, "level"),
        origin=Vec.in_dll(lib, "origin"),
        table=(integer * 8).in_dll(lib, "table"),
        byte_at=c.c_ubyte.from_buffer,
        int_at=integer.from_buffer,
    )


def for_cffi(ffi, lib):
    operations = (
        "cast addressof sizeof alignof offsetof typeof string buffer unpack gc new_handle from_handle"
    )
    types = dict(vec="vec", c_int="int", uintptr="uintptr_t", unary="unary")
    types |= {f"{name}_pointer": f"{name} *" for name in ["int", "vec", "node"]}
    ints, to_other, to_v = ffi.new("int[100]"), ffi.new("node *"), ffi.new("vec *")
    to_linked = ffi.new("node *", {"next": to_other})
    return dict(
        common(lib),
        **{name: getattr(ffi, name) for name in [*operations.split(), "callback", "NULL"]},
        **{name: ffi.typeof(text) for name, text in types.items()},
        **{name: ffi.new("node *")[0] for name in ["n", "m", "blank"]},
        ffi=ffi,
        to_other=to_other,
        linked=to_linked[0],
        to_linked=to_linked,
        v=to_v[0],
        to_v=to_v,
        w=ffi.new("word *"),
        cell=ffi.new("int *"),
        ints=ints,
        to_ints=ints + 0,
        spare=ffi.new("int[100]"),
        doubles=ffi.new("double[100]"),
        grid=ffi.new("int[4][4]"),
        vecs=ffi.new("vec[8]"),
        wide=ffi.new("wchar_t[]", "a short string"),
        letters=ffi.new("char[64]"),
        held=ffi.new_handle([]),
        c_node=lib.get_node(),
        c_text=lib.get_text(),
        hook=lib.get_hook(),
    )
