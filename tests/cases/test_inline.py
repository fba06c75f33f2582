"""The code that lives in headers: inline functions, static variables, initialisers and statement macros."""

from support import FIXTURES, collect, fixture, raises

import callbridge as cb


def inline():
    return cb.load(fixture("inline"), header="inline.h", include_dirs=[FIXTURES])


def test_an_inline_function_checks_its_arguments():
    lib = inline()
    assert lib.twice(21) == 42
    assert lib.only_here(1) == 2
    with raises(OverflowError, "twice() argument 1 'x'", "out of range"):
        lib.twice(2**31)
    with raises(TypeError, "takes 1 argument, got 2"):
        lib.twice(1, 2)
    with raises(TypeError, "pointer to 'int'"):
        lib.item(lib.new("double[2]"), 0)


def test_records_travel_by_value():
    lib = inline()
    third = lib.ratio(1, 4)
    assert lib.as_double(third) == 0.25
    assert lib.as_double(lib.inverse(third)) == 4
    assert lib.as_double([3, 2]) == 1.5
    assert third.num == 1


def test_it_takes_the_options_of_any_function():
    lib = inline()
    lib.declare("void divide_both(int a, int b, out int *quotient, out int *rest);")
    assert lib.divide_both(17, 5) == (3, 2)
    with raises(cb.StatusError, "twice"):
        lib.func("twice", fails_on="< 0")(-1)
    assert lib.func("int twice(int)")(4) == 8
    with raises(cb.DeclarationError, "int twice(int x)", "double"):
        lib.func("double twice(double)")
    assert cb.map(lib.twice, [1, 2, 3])[2] == 6


def test_a_fault_names_the_line_of_the_header():
    lib = inline()
    with raises(ValueError, "inline.h:12", "divide()", "for hundred_by()", "division by zero"):
        lib.hundred_by(0)
    with raises(OverflowError, "inline.h:12", "out of range"):
        lib.divide(-2147483648, -1)
    with raises(RecursionError, "inline.h:14", "endless()", "nested too deeply"):
        lib.endless(0)
    assert lib.with_assembly(1) == 1
    with raises(cb.DeclarationError, "inline.h:15", "inline assembly"):
        lib.with_assembly(-1)
    with raises(ValueError, "inline.h:", "RATIO()", "division by zero"):
        lib.RATIO(1, 0)
    with raises(ValueError, "without returning a value"):
        lib.no_result(0)
    with raises(cb.Error, "one of its own variables"):
        lib.dangling()
    with raises(cb.DeclarationError, "inline.h:", "'unknown_name' is not declared"):
        lib.broken()
    assert lib.maybe_missing(0) == 0
    with raises(cb.SymbolError, "maybe_missing()", "not_exported"):
        lib.maybe_missing(1)


def test_memory_is_checked():
    lib = inline()
    for items in [lib.new("int[]", [5, 6, 7]), [5, 6, 7]]:
        assert lib.item(items, 2) == 7
        for index in [3, -1, 100000]:
            with raises(IndexError, "inline.h:13", "out of bounds", "block of 12"):
                lib.item(items, index)
    with raises(ValueError, "inline.h:13", "NULL"):
        lib.item(None, 0)
    with raises(IndexError, "out of bounds", "5 bytes"):
        lib.copy(lib.new("char[4]"), "abcd", 5)
    with raises(IndexError, "out of bounds", "9 bytes"):
        lib.copy(lib.new("char[9]"), "abcd", 9)
    with raises(IndexError, "index 4 of an array of 4"):
        lib.prime(4)
    assert lib.filled(4) == 5
    with raises(IndexError, "fill() argument 1", "20 bytes"):
        lib.filled(5)
    text = "constant"
    with raises(TypeError, "put()"):
        lib.put(text, 0, 120)
    assert text == "constant"


def test_a_stored_pointer_has_the_bounds_of_its_target():
    lib = inline()
    head = lib.node()
    head.next = lib.new("node[2]")
    head.next[1].value = 8
    assert lib.first_of_next(head, 1) == 8
    with raises(IndexError, "out of bounds"):
        lib.first_of_next(head, 2)


def test_pointers_keep_their_targets_alive():
    lib = inline()
    rest, head = lib.skip(lib.new("char[]", "xxabc"), 120), lib.node()
    lib.set_name(head, lib.new("char[]", "first"))
    spelt = lib.TEXT_OF(42)
    collect()
    assert cb.string(lib.TEXT_OF(7)) == "<7>"
    assert (cb.string(rest), cb.string(head.name), cb.string(spelt)) == ("abc", "first", "<42>")


def test_it_uses_the_library():
    lib = inline()
    lib.RESET()
    assert lib.counted_twice() == 12
    assert lib.counter == 12
    assert lib.sum(4, 1, 2.5, 30, 40.5) == 73
    cb.errno(5)
    assert (lib.code_of(0), lib.code_of(7)) == (-1, 7)
    assert cb.errno() == 7


def test_it_is_a_callback_and_calls_callbacks():
    lib = inline()
    assert lib.apply(lib.twice, 4) == 8
    assert lib.applied(lib.twice, 4) == 16
    lib.counter = 1
    assert lib.applied(lib.count_up, 2) == 6
    assert lib.applied(lambda x: x + 1, 4) == 6
    assert lib.applied_by_c(5) == 10
    with raises(ValueError, "inline.h:12", "division by zero"):
        lib.apply(lib.hundred_by, 0)

    def fail(x):
        raise RuntimeError("from the callback")

    with raises(RuntimeError, "from the callback"):
        lib.applied(fail, 1)


def test_c_may_keep_its_address():
    inline().keep(inline().twice)
    collect()
    assert inline().apply_kept(4) == 8


def test_static_variables():
    lib = inline()
    assert (lib.next_ticket(), lib.next_ticket(), inline().next_ticket()) == (10, 11, 10)
    assert (lib.prime(3), lib.primes[1], cb.sizeof(lib.primes), lib.hits) == (7, 3, 8, 1)
    lib.hits = 20
    lib.prime(0)
    assert lib.hits == 21
    assert cb.string(lib.ring.next.next.name) == "ring"
    with raises(TypeError, "it is const"):
        lib.primes[0] = 1


def test_an_initialiser_goes_wherever_one_does():
    lib = inline()
    made, many = lib.new("options", lib.OPTIONS_INIT), lib.new("options[2]", [lib.OPTIONS_INIT])
    many[1] = lib.OPTIONS_INIT
    collect()
    for each in [made, many[0], many[1], lib.options(lib.OPTIONS_INIT)]:
        assert (each.version, cb.string(each.label), each.scale.den) == (3, "default", 2)
        assert (each.sizes[0], each.sizes[1], each.sizes[2], each.measure(4)) == (-1, -25536, 0, 8)
    assert lib.version_of(lib.OPTIONS_INIT) == 3
    named = lib.options(lib.OPTIONS_WITH(4, "other"))
    collect()
    assert (named.version, cb.string(named.label)) == (4, "other")
    assert cb.sizeof(lib.new("int[]", lib.PRIMES_INIT)) == 16
    assert (lib.item(lib.PRIMES_INIT, 3), lib.new("long", lib.ONCE_INIT).value) == (7, 9)
    assert lib.as_double(lib.HALF) == 0.5
    with raises(cb.DeclarationError, "OPTIONS_INIT", "has no room"):
        lib.new("set", lib.OPTIONS_INIT)
    with raises(TypeError, "OPTIONS_INIT is an initialiser"):
        lib.OPTIONS_INIT()


def test_statement_macros():
    lib = inline()
    bits = lib.set([[9, 9]])
    assert lib.SET_ZERO(bits) is None
    lib.SET_ADD(33, bits)
    assert (lib.SET_HAS(33, bits), lib.SET_HAS(0, bits), bits.words[1]) == (1, 0, 2)
    with raises(IndexError, "SET_ADD()", "index 2 of an array of 2"):
        lib.SET_ADD(64, bits)
    a, b = lib.new("int", 1), lib.new("int", 2)
    lib.SWAP(a, b)
    assert (a.value, b.value) == (2, 1)
    a, b = lib.ratio(1, 2), lib.ratio(3, 4)
    lib.SWAP(a, b)
    assert (a.den, b.den) == (4, 2)
    with raises(cb.DeclarationError, "memory from new()"):
        lib.SWAP(1, 2)


def test_a_macro_follows_the_kinds_of_its_arguments():
    lib = inline()
    assert (lib.LARGER(1, 2), lib.LARGER(2.5, 1), lib.LARGER(2**40, -1), lib.LARGER(3, 2)) == (
        2,
        2.5,
        2**40,
        3,
    )
    assert (lib.KIND(1), lib.KIND(1.5), lib.KIND(lib.node())) == ("int", "double", "other")
    for count in range(100):
        assert lib.COUNT_OF(lib.new("short[]", count + 1)) == count + 1
    assert lib.FIELD_OF(lib.node(None, None, 6), "value") == 6
    assert (lib.COMPARE(1, 2, "<"), lib.COMPARE(1, 2, "==")) == (1, 0)
    assert (lib.IS_DIGIT("5"), lib.IS_DIGIT("x"), lib.IS_DIGIT(48)) == (1, 0, 1)
    assert (lib.APPLY(lambda x: x + 1, 1), lib.APPLY(lib.twice, 4), lib.APPLY(None, 1)) == (2, 8, -1)
    whole = lib.options()
    lib.SCALE_OF(whole).num = 5
    assert whole.scale.num == 5


def test_a_macro_checks_what_it_passes_on():
    lib = inline()
    text = lib.new("char[16]")
    assert lib.DESCRIBE(text, "%s=%lld", "n", 2**40) == 15
    assert cb.string(text) == "n=1099511627776"
    with raises(TypeError, "the format takes 2"):
        lib.DESCRIBE(text, "%s=%d", "n")
    with raises(OverflowError, "COUNT_UP()", "argument 1", "out of range"):
        lib.COUNT_UP(2**40)
    with raises(IndexError, "fill()", "out of bounds"):
        lib.FILL(lib.new("int[2]"), 3)


def test_a_macro_may_give_several_arguments():
    lib = inline()
    assert lib.AS_PAIR("n", 2) == ["%s=%d", "n", 3]


def test_a_string_that_is_cast_to_a_record_is_a_pointer():
    lib = inline()
    assert cb.string(lib.cast("const char *", lib.NO_RATIO)) == "abcdefg"
    assert lib.NO_RATIO.num == 0x64636261


def test_later_declarations_count():
    lib = inline()
    lib.declare("#define STEP 1\n#define NEXT(x) ((x) + STEP)\nstatic int add(int x) { return x + STEP; }")
    assert (lib.NEXT(1), lib.add(1)) == (2, 2)
    lib.declare("#undef STEP\n#define STEP 5")
    assert (lib.NEXT(1), lib.add(1)) == (6, 2)
    with raises(cb.DeclarationError, "already defined"):
        lib.declare("static int add(int x) { return x; }")


def test_defines_may_be_a_list():
    lib = cb.load(fixture("inline"), defines=["A=1 + 2", "B", "SQUARE(x)=((x) * (x))"])
    assert (lib.A, lib.B, lib.SQUARE(3)) == (3, 1, 9)
    with raises(TypeError, "defines", "NAME=1"):
        cb.load(fixture("inline"), defines=[1])


def test_a_wrapper_converts_and_checks_as_c_does():
    lib = inline()
    lib.declare("""
        double mix(signed char small, float part, const int *item, long long wide);
        static inline double turned(const int *p, int part, int small) { return mix(small, part, p, -4); }
        static inline void count_twice(void) { count_up(2); }
        #define MIX(wide, small) mix(small, 0.5, 0, wide)
    """)
    item, before = lib.new("int", 100), lib.counter
    for _ in range(2):
        assert [lib.turned(item, 20, 259), lib.turned(None, 0, 255)] == [119, -6]
        assert [lib.MIX(-8, 3), lib.MIX(2**40, -1)] == [-5.5, 2**40 - 1.5]
        with raises(OverflowError, "argument 2"):
            lib.MIX(1, 200)
        lib.count_twice()
    assert lib.counter == before + 4


def test_a_later_header_takes_the_options_of_the_first():
    lib = cb.load(fixture("inline"))
    lib.include("inline.h", include_dirs=[FIXTURES], defines=["GIVEN=3"])
    assert [lib.twice(2), lib.GIVEN] == [4, 3]
