"""The native API takes ctypes objects as pointers and numbers."""

import ctypes
import gc
import sys
import weakref
from ctypes import POINTER, byref, c_char_p, c_double, c_float, c_int, c_short, c_void_p, pointer

import pytest
from support import fixture, raises

import callbridge as cb
import callbridge.ctypes


class Point(ctypes.Structure):
    _fields_ = (("x", c_int), ("y", c_int))


class Padded(ctypes.Structure):
    _fields_ = (("i", c_int), ("x", c_double))


def test_a_pointer_means_what_it_points_to(lib):
    number = c_int(5)
    address = ctypes.addressof(number)
    for reference in (byref(number), pointer(number), c_void_p(address)):
        assert lib.sum_ints(reference, 1) == 5
        assert cb.address(reference) == cb.address(lib.echo_pointer(reference)) == address
        assert cb.cast("int *", reference)[0] == 5
    assert lib.length(c_char_p(b"four")) == lib.wide_length(ctypes.c_wchar_p("four")) == 4
    assert lib.echo_pointer(POINTER(c_int)()) is lib.echo_pointer(c_void_p()) is None


def test_c_writes_to_references_arrays_and_records(lib):
    quotient, rest, point, text = c_int(), (c_int * 2)(), Point(1, 2), ctypes.create_string_buffer(b"abc")
    lib.divide(7, 2, byref(quotient), byref(rest, ctypes.sizeof(c_int)))
    for reference in (point, byref(point), pointer(point)):
        lib.move_point(reference, 1, 1)
    lib.shout(text)
    assert (quotient.value, list(rest), point.x, point.y, text.value) == (3, [0, 1], 4, 5, b"ABC")


def test_records_with_padding_and_pointers_to_pointers_fit(lib):
    assert lib.func("echo_pointer", "void *(mixed *)")((Padded * 2)()) is not None
    assert lib.func("echo_pointer", "void *(handle *)")(pointer(Padded())) is not None
    for box in (c_char_p(), POINTER(c_int)()):
        assert cb.address(lib.func("echo_pointer", "void *(char **)")(byref(box))) == ctypes.addressof(box)


def test_types_and_bounds_are_checked(lib):
    for wrong in (byref(c_int()), pointer(c_int()), (c_int * 2)()):
        with raises(TypeError, "double", "int32"):
            lib.scale(wrong, 1, 2.0)
    with raises(TypeError, "point", "8 bytes", "16"):
        lib.move_point(byref(Padded()), 1, 1)
    with raises(TypeError, "big-endian"):
        lib.sum_ints(pointer(c_int.__ctype_be__(1)), 1)
    with raises(IndexError):
        cb.cast("int *", byref((c_int * 2)(), 4))[1]


def record(*kinds, base=ctypes.Structure):
    """A member is a type, or a type and a width."""
    fields = [(f"m{n}", *(kind if isinstance(kind, tuple) else [kind])) for n, kind in enumerate(kinds)]
    return type("Record", (base,), {"_fields_": fields})


def taker(members):
    library = cb.load(fixture("cases"))
    library.declare(f"typedef struct {{ {members} }} wanted;")
    return library.func("echo_pointer", "void *(wanted *)")


def references(kind):
    return kind(), byref(kind()), pointer(kind()), (kind * 2)(), (kind * 2 * 2)(), pointer((kind * 2)())


@pytest.mark.parametrize(
    ("members", "kind", "words"),
    [
        ("int x, y;", record(c_double), "'int' at byte 0, got a record with 'double'"),
        ("int x, y;", record(c_int, c_float), "'int' at byte 4, got a record with 'float'"),
        ("int x, y;", record(c_int, c_short, c_short), "'int' at byte 4, got a record with 'short'"),
        ("int x; double y;", record(c_double, c_int), "'int' at byte 0"),
        ("struct { int x, y; } p[3];", record(Point * 2, record(c_int, c_float)), "byte 20"),
        ("int v[5]; float w;", record(Point * 3), "'float' at byte 20"),
        ("struct { int i; float f; } p[1000];", record(Point * 1000), "'float' at byte 4"),
        ("union { int i; float f; }; unsigned b : 3; int z;", record(c_int, c_int, c_float), "byte 8"),
        ("int x, y;", record(c_float, base=record(c_int)), "byte 4"),
    ],
)
def test_a_record_with_other_scalars_is_refused(lib, members, kind, words):
    take = taker(members)
    for reference in references(kind):
        with raises(TypeError, "wanted", words):
            take(reference)
        assert lib.echo_pointer(reference) is not None


@pytest.mark.parametrize(
    ("members", "kind"),
    [
        ("int v[2];", Point),
        ("struct { int x, y; } p[3];", record(c_int, c_int * 2 * 2, record(c_int))),
        ("enum { A } e; unsigned u;", Point),
        ("void *p; size_t n;", record(ctypes.c_ssize_t, c_char_p)),
        ("double _Complex z;", record(c_double, c_double)),
        ("union { double d; int i[2]; };", Point),
        ("union { double d; int i[2]; } u;", record(record(c_int * 2, c_double, base=ctypes.Union))),
        ("int x, y;", record(c_double, Point, base=ctypes.Union)),
        ("unsigned a : 3, b : 20; float f;", record(c_int, c_float)),
        ("unsigned a : 3, b : 20; float f;", record((c_int, 3), (c_int, 20), c_float)),
        ("short low, high; float f;", record((c_int, 16), (c_int, 16), c_float)),
        ("short family; char data[6];", record(c_short, c_short, c_int)),
        ("int x; float y;", record(c_int, ctypes.c_char * 4)),
        ("int count; double tail[];", record(c_int, c_double * 0)),
    ],
)
def test_a_record_may_be_spelt_another_way(members, kind):
    take = taker(members)
    for reference in references(kind):
        assert cb.address(take(reference)) == cb.address(reference)


def test_a_record_may_get_its_fields_after_a_pointer_to_it_was_passed(lib):
    for base, fields in (
        (ctypes.Structure, [("x", c_int), ("y", c_float)]),
        (record(c_int), [("y", c_float)]),
    ):
        late = type("Late", (base,), {})
        reference = ctypes.cast(pointer(Point()), POINTER(late))
        lib.echo_pointer(reference)
        late._fields_ = fields
        with raises(TypeError, "'float'"):
            lib.move_point(reference, 1, 1)


def test_simple_values_are_numbers(lib):
    assert (lib.echo_int32(c_int(5)), lib.echo_double(ctypes.c_float(1.5))) == (5, 1.5)
    assert (lib.echo_bool(ctypes.c_bool(True)), lib.echo_uint8(ctypes.c_char(b"a"))) == (True, 97)
    assert lib.sum_variadic("id", c_int(1), c_double(2.5)) == 3.5
    with raises(OverflowError):
        lib.echo_uint8(c_int(300))


def test_function_pointers_serve_as_callbacks(lib):
    assert lib.apply(ctypes.CFUNCTYPE(c_int, c_int)(lambda x: x + 1), 1) == 2
    for module in (ctypes, callbridge.ctypes):
        negate = module.CDLL(fixture("cases")).negate
        assert lib.apply(negate, 1) == cb.func(negate, "int(int)")(1) == -1


def test_a_field_or_a_cast_keeps_the_target_alive(lib):
    for refer in (byref, pointer):
        for keep in (lambda value: lib.shape(values=value), lambda value: cb.cast("int *", value)):
            number = c_int(5)
            watcher, kept = weakref.ref(number), keep(refer(number))
            del number
            gc.collect()
            assert watcher() is not None
            del kept
            gc.collect()
            assert watcher() is None


def test_ctypes_is_not_imported_for_them(script):
    finished = script("""
        import abc, array, sys
        sys.modules.pop("ctypes", None)
        lib.sum_ints(abc.ABCMeta("Numbers", (array.array,), {})("i", [1]), 1)
        print("ctypes" in sys.modules)
    """)
    assert finished.stdout.strip() == "False", finished.stderr


def test_a_function_as_a_ctypes_pointer():
    m = cb.load("msvcrt" if sys.platform == "win32" else "m")
    frexp = callbridge.ctypes.as_ctypes(m.func("double frexp(double, out int *)"))
    assert (frexp.restype, frexp.argtypes) == (c_double, (c_double, POINTER(c_int)))
    exponent = c_int()
    assert (frexp(48, byref(exponent)), exponent.value) == (0.75, 6)
    assert callbridge.ctypes.as_ctypes(frexp) is frexp

    seen = []
    signature = "void(const char *, struct opaque *, void **, unsigned char *, bool, float)"
    note = callbridge.ctypes.as_ctypes(cb.callback(signature, lambda *args: seen.append(args[4:])))
    gc.collect()
    pointers = c_void_p, c_void_p, POINTER(c_void_p), POINTER(ctypes.c_ubyte)
    assert (note.restype, note.argtypes) == (None, (*pointers, ctypes.c_bool, c_float))
    note(b"text", None, None, None, True, 1.5)
    assert seen == [(True, 1.5)]


def test_a_ctypes_pointer_keeps_its_library_loaded():
    library = cb.load(fixture("DllDeneme"))
    add = callbridge.ctypes.as_ctypes(library.func("Topla", "int stdcall(int,int)"))
    with raises(cb.LifetimeError, "is in use"):
        library.unload()
    assert add(1, 2) == 3
    del add
    library.unload()


@pytest.mark.parametrize(
    ("signature", "reason"),
    [
        ("int(const char *, ...)", "it is variadic"),
        ("int(struct { int x; })", "is no plain number or pointer"),
        ("double _Complex(void)", "is no plain number or pointer"),
    ],
)
def test_what_compiled_code_would_call_wrongly_is_refused(signature, reason):
    with raises(TypeError, reason):
        callbridge.ctypes.as_ctypes(cb.func(4096 * 1024, signature))
