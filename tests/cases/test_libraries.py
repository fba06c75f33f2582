"""Loading libraries, declaring what is in them, and unloading them."""

from support import BITS, FIXTURES, LIBC, LIBFFI, LIBM, WINDOWS, cases, collect, fixture, only_if, raises

import callbridge as cb


def vendor():
    return cb.load(fixture("DllDeneme"))


def test_a_name_and_a_signature():
    assert vendor().func("Topla", "int stdcall(int,int)")(15855, 98888) == 114743


def test_a_prototype_brings_its_own_name():
    for prototype in [
        "int __stdcall Topla(int a, int b);",
        "INT WINAPI Topla(INT, INT)",
        "int __attribute__((stdcall)) Topla(int32_t a, int32_t b)",
        "int\u00a0WINAPI\u00a0Topla(\r\n  [in] int a,\r\n  [in] int b\r\n);",
    ]:
        assert vendor().func(prototype)(15855, 98888) == 114743


@only_if(WINDOWS)
def test_an_ordinal():
    assert vendor().func(1, "int stdcall(int,int)")(15855, 98888) == 114743
    with raises(cb.SymbolError, "99"):
        vendor().func(99, "int(void)")


@only_if(WINDOWS and BITS == 32)
def test_a_wrong_convention_or_count_is_caught_on_x86():
    if LIBFFI:  # it restores the stack pointer without a look at it
        assert vendor().func("Topla", "int(int, int)")(1, 2) == 3
        assert vendor().func("Add", "int stdcall(int, int)")(1, 2) == 3
    if not LIBFFI:
        with raises(cb.CallError, "Topla", "8", "stdcall"):
            vendor().func("Topla", "int(int, int)")(1, 2)
        with raises(cb.CallError, "Topla", "8"):
            vendor().func("Topla", "int stdcall(int)")(1)
        with raises(cb.CallError, "Add", "cdecl"):
            vendor().func("Add", "int stdcall(int, int)")(1, 2)


def test_an_exported_variable():
    dll = vendor()
    result = dll.var("g_nResult", "int")
    dll.func("int Add(int, int)")(20, 22)
    assert result.value == 42
    result.value = 7
    assert dll.var("g_nResult", "int").value == 7
    with raises(OverflowError, "out of range"):
        result.value = 2**40
    assert result.value == 7


def test_a_declared_variable_is_an_attribute():
    dll = vendor()
    dll.declare("extern int g_nResult; int Add(int, int);")
    dll.Add(1, 2)
    assert dll.g_nResult == 3
    dll.g_nResult = 9
    assert dll.var("g_nResult").value == 9
    assert dll.g_nResult == 9


def test_records_and_arrays_as_variables():
    lib = cases()
    assert list(lib.primes) == [2, 3, 5, 7]
    lib.origin.y = 20
    assert lib.origin.y == 20
    lib.origin = [1, 2]
    assert lib.origin.y == 2
    with raises(IndexError, "out of bounds"):
        _ = lib.primes[4]


def test_a_record_variable_is_not_its_field_called_value():
    lib = cb.load(fixture("cases"))
    lib.declare("extern struct { int value, other; } origin;")
    lib.origin = [1, 2]
    for _ in range(2):
        assert lib.origin.value == 1
        assert lib.origin.other == 2


def test_a_const_variable_is_not_assignable():
    with raises(TypeError, "const"):
        cases().size_of_bits = 1


def test_declared_names_are_attributes():
    c = cb.load(LIBC)
    c.declare("typedef struct { int quot, rem; } div_t; div_t div(int, int);")
    assert c.div(7, 2).rem == 1
    assert c.div_t(quot=1, rem=2).rem == 2
    assert c.div_t(1, 2).quot == 1
    assert cb.sizeof(c.new("div_t[4]")) == 32
    assert str(c.type("div_t *")) == "div_t *"


def test_a_bare_name():
    assert cb.load(LIBM).func("cos", "double(double)", blocking=False)(0) == 1
    assert cb.load(LIBM, blocking=False).func("double cos(double)")(0) == 1


@only_if(not WINDOWS)
def test_this_process():
    assert cb.load(None).func("int abs(int)")(-3) == 3


def test_an_index_means_the_c_name():
    lib = cases()
    assert lib["negate"](1) == -1
    lib.declare("enum { unload = 4 };")
    assert lib["unload"] == 4


def test_macros_and_enumerators():
    lib = cases()
    lib.declare('#define VERSION "1.2"\n#define HALF 0.5\n#define OPPOSITE_OF_TWICE(x) negate(2 * (x))')
    assert lib.BLUE == 6
    assert lib.VERSION == "1.2"
    assert lib.HALF == 0.5
    assert lib.OPPOSITE_OF_TWICE(4) == -8


def test_header_options():
    lib = cb.load(fixture("cases"), header="cases.h", include_dirs=[FIXTURES], defines={"LIMIT": "7"})
    assert lib.negate(lib.LIMIT) == -7


def test_a_header_included_later():
    lib = cb.load(fixture("cases"))
    lib.include(f"{FIXTURES}/cases.h")
    assert lib.negate(1) == -1


def test_a_missing_header():
    with raises(cb.DeclarationError, "no_such_header.h"):
        cb.load(fixture("cases"), header="no_such_header.h")


def test_each_library_has_its_own_declarations():
    first = cb.load(fixture("cases"))
    second = cb.load(fixture("cases"))
    first.declare("int ready(void);")
    second.declare("bool ready(void);")
    assert first.ready() == 0xABCD00
    assert second.ready() is False


def test_equal_records_are_one_type_in_every_library():
    other = vendor()
    other.declare("struct point { int x, y; };")
    assert cases().add_points(other.new("struct point", [1, 2]), [3, 4]).y == 6


def test_a_conflicting_declaration_shows_both_and_changes_nothing():
    lib = cb.load(fixture("cases"))
    for _ in range(3):
        lib.declare("int negate(int);")
    with raises(cb.DeclarationError, "int negate(int", "double negate("):
        lib.declare("enum { FIRST }; double negate(double);")
    assert lib.negate(1) == -1
    with raises(cb.SymbolError, "FIRST"):
        _ = lib.FIRST


def test_a_bad_signature_gets_a_caret():
    with raises(cb.DeclarationError, "int Add(int, itn b)", "^", "itn"):
        vendor().func("int Add(int, itn b)")
    with raises(cb.DeclarationError, "^"):
        vendor().func("Add", "int(int,")


def test_a_missing_library():
    with raises(cb.LoadError, "no_such_library"):
        cb.load("no_such_library")


def test_a_missing_symbol_gets_a_suggestion():
    with raises(cb.SymbolError, "Toplaa", "DllDeneme"):
        vendor().func("Toplaa", "int(int, int)")
    with raises(cb.SymbolError, "Topla"):
        vendor().func("topla", "int(int, int)")


def test_a_signature_is_never_assumed():
    with raises(cb.SymbolError, "Topla", "declare"):
        vendor().Topla(1, 2)


def test_a_function_keeps_its_library():
    add = vendor().func("int Add(int, int)")
    collect()
    assert add(1, 2) == 3


def test_nothing_works_after_unload():
    dll = vendor()
    add = dll.func("int Add(int, int)")
    result = dll.var("g_nResult", "int")
    dll.unload()
    with raises(cb.LifetimeError, "unloaded"):
        add(1, 2)
    with raises(cb.LifetimeError, "unloaded"):
        _ = result.value
    with raises(cb.LifetimeError, "unloaded"):
        dll.func("int Add(int, int)")


def test_unload_tells_whether_the_library_is_gone():
    collect()
    first = vendor()
    second = vendor()
    assert first.unload() is False
    assert second.func("int Add(int, int)")(1, 2) == 3
    assert second.unload() is True


def test_a_library_cannot_be_unloaded_under_a_running_call():
    lib = cases()
    with raises(cb.LifetimeError, "in use"):
        lib.apply(lambda x: lib.unload(), 0)
    assert lib.negate(1) == -1


def has_name(symbols, name):
    found = False
    for symbol in symbols:
        found = found or symbol["name"] == name
    return found


def test_a_file_is_read_without_running_it():
    assert has_name(cb.exports(fixture("DllDeneme")), "Topla")
    assert has_name(cb.exports(vendor()), "g_nResult")
    imports_malloc = False
    for library in cb.imports(fixture("cases")):
        imports_malloc = imports_malloc or has_name(library["symbols"], "malloc")
    assert imports_malloc
    assert cb.diagnose(fixture("cases"))["would_load"]
