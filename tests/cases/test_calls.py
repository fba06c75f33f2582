"""Arguments and results: numbers, text, records by value, out-parameters and errors."""

from support import (
    BITS,
    LIBC,
    LIBFFI,
    LIBM,
    PYTHON,
    WINDOWS,
    cases,
    collect,
    digits,
    fixture,
    only_if,
    raises,
)

import callbridge as cb

lib = cases()
ENOENT = 2


def check_range(echo, low, high):
    assert echo(low) == low
    assert echo(high) == high
    calls = lib.calls_made
    with raises(OverflowError, "out of range"):
        echo(low - 1)
    with raises(OverflowError, "out of range"):
        echo(high + 1)
    assert lib.calls_made == calls


def test_integers_take_their_whole_range_and_no_more():
    for bits in [8, 16, 32]:
        check_range(lib[f"echo_int{bits}"], -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
        check_range(lib[f"echo_uint{bits}"], 0, 2**bits - 1)
    with raises(OverflowError, "out of range"):
        lib.echo_uint64(-1)
    with raises(OverflowError, "out of range"):
        lib.echo_uint64(2**64)
    with raises(OverflowError, "out of range"):
        lib.echo_int64(2**63)


def test_64_bit_integers_are_exact():
    odd = lib.echo_uint64(lib.two_to_the_plus(53, 1))
    assert digits(odd) == "9007199254740993"
    assert lib.is_two_to_the_plus(odd, 53, 1)
    largest = lib.echo_uint64(lib.two_to_the_plus(64, -1))
    assert digits(largest) == "18446744073709551615"
    assert lib.is_two_to_the_plus(largest, 64, -1)
    assert digits(lib.echo_int64(-(2**63))) == "-9223372036854775808"
    assert lib.echo_uint64(2**40) == 2**40
    with raises(OverflowError, "out of range"):
        lib.echo_int64(largest)


def test_a_message_names_the_function_the_parameter_its_type_and_the_value():
    with raises(OverflowError, "echo_uint8", "value", "uint8_t", "300"):
        lib.echo_uint8(300)
    with raises(TypeError, "echo_int32", "value", "int32_t", "3.7"):
        lib.echo_int32(3.7)
    with raises(TypeError, "move_point", "dy", "int", "str"):
        lib.move_point(lib.point(), 1, "2")


def test_only_an_integer_is_an_integer():
    with raises(TypeError, "expected an integer"):
        lib.echo_int32(None)
    with raises(TypeError, "expected an integer"):
        lib.echo_int32([1])
    with raises(TypeError, "expected an integer"):
        lib.echo_int32(cb.new("int[1]"))
    if PYTHON:
        with raises(TypeError, "expected an integer"):
            lib.echo_int32(3.0)
    if not PYTHON:
        assert lib.echo_int32(3.0) == 3


def test_a_wrong_count_does_not_reach_c():
    calls = lib.calls_made
    with raises(TypeError, "echo_int32", "1", "0"):
        lib.echo_int32()
    with raises(TypeError, "echo_int32", "1", "2"):
        lib.echo_int32(1, 2)
    assert lib.calls_made == calls


def test_booleans():
    assert lib.echo_bool(True) is True
    assert lib.echo_bool(False) is False
    assert lib.echo_bool(1) is True
    assert lib.echo_bool(0) is False
    with raises(OverflowError, "2", "out of range"):
        lib.echo_bool(2)
    assert lib.func("bool ready(void)")() is False


def test_enums():
    assert lib.echo_color(lib.GREEN) == 5
    lib.declare("enum huge : uint64_t { HUGE_ONE = 1ULL << 40 }; enum tiny : uint8_t { TINY_ONE };")
    assert cb.sizeof(lib.type("enum huge")) == 8
    assert lib.func("enum huge echo_uint64(enum huge)")(lib.HUGE_ONE) == 2**40
    with raises(OverflowError, "out of range"):
        lib.func("enum tiny echo_uint8(enum tiny)")(256)


def test_floating_point():
    assert lib.echo_float(1.5) == 1.5
    assert lib.echo_double(0.1) == 0.1
    assert lib.echo_double(3) == 3
    assert lib.echo_long_double(0.1) == 0.1
    with raises(TypeError, "expected a number"):
        lib.echo_double("1")


def test_a_long_double_in_c_memory_goes_back_bit_for_bit():
    third = lib.new("long double")
    lib.store_third(third)
    assert lib.is_third(third)


@only_if(BITS == 64 and not WINDOWS)
def test_128_bit_integers():
    product = lib.func("__int128 multiply_wide(int64_t, int64_t)")(2**40, -(2**40))
    assert lib.func("int64_t high_half(__int128)")(product) == -(2**16)


def test_a_number_is_a_complex_number():
    rotate = lib.func("double _Complex rotate(double _Complex)")
    assert rotate(rotate(2)).real == -2
    assert rotate(2).imag == 2


def test_more_arguments_than_registers():
    assert lib.weigh_ten(1, 2, 3, 4, 5, 6, 7, 8, 9, -10) == 185
    assert lib.weigh_doubles(1, 2, 3, 4, 5, 6, 7, 8, 9, 0.5) == 290
    assert lib.weigh_mixed(-1, 0.5, 65535, 0.25, 2**32, 1.5, -7, "four") == 196598 + 5 * 2**32


def test_text_arguments():
    assert lib.length("") == 0
    assert lib.length("dağ") == 4
    assert lib.length(b"bytes") == 5
    assert lib.length(cb.new("char[8]", "abc")) == 3
    assert lib.wide_length("dağ") == 3
    text = ""
    for length in range(70):
        assert lib.wide_length(text) == length
        text = f"{text}w"
    with raises(TypeError, "expected text"):
        lib.length(5)


def test_text_results_are_pointers_until_asked():
    assert cb.string(lib.echo_text(cb.new("char[]", "dağ"))) == "dağ"
    assert cb.string(lib.echo_wide_text(cb.new("wchar_t[]", "dağ 🏔"))) == "dağ 🏔"
    assert lib.echo_text(None) is None
    assert cb.address(lib.echo_text(cb.cast("char *", 8))) == 8


def test_str_and_wstr_results_are_decoded():
    assert lib.func("str echo_text(str)")("dağ") == "dağ"
    assert lib.func("wstr echo_wide_text(wstr)")("dağ 🏔") == "dağ 🏔"
    assert cb.load(LIBC).func("str getenv(str)")("CALLBRIDGE_IS_NOT_SET") is None


def test_a_result_is_freed_once_decoded():
    duplicate = lib.func("str duplicate(str)", free=lib.release)
    releases = lib.releases_made
    assert duplicate("copy") == "copy"
    assert duplicate(None) is None
    assert lib.releases_made == releases + 1


def test_immutable_text_is_never_written_to():
    text = "quiet"
    assert lib.length_without_const(text) == 5
    with raises(TypeError, "shout", "buffer"):
        lib.shout(text)
    data = b"quiet too"
    with raises(TypeError, "shout", "buffer"):
        lib.shout(data)
    assert cb.new("char[]", text)[0] == cb.new("char[]", data)[0]
    assert cb.new("unsigned char[]", data)[0] == 113
    buffer = cb.new("char[]", text)
    lib.shout(buffer)
    assert cb.string(buffer) == "QUIET"


def test_out_parameters_are_extra_results():
    assert cb.load(LIBM).func("double frexp(double x, out int *exp)")(8.0) == (0.5, 4)
    assert lib.func("void divide(int, int, out int *q, out int *r)")(17, 5) == (3, 2)
    assert lib.func("void move_point(inout point *, int, int)")([1, 2], 10, 20).y == 22
    assert lib.func("void scale(inout double *, size_t, double)")(1.5, 1, 4) == 6


def check_record(name):
    assert lib[f"make_{name}"](7).x == 7
    assert lib[f"read_{name}"](1, lib[f"make_{name}"](8), 2) == 8
    assert lib[f"read_{name}"](1, {"x": 9}, 2) == 9
    assert lib[f"through_{name}"](lambda record: {"x": record.x + 1}, 10) == 11


def test_records_by_value():
    for name in ["mixed", "either", "packed", "floats", "single", "extended", "large"]:
        check_record(name)


def test_a_record_aligned_to_32_bytes():
    if LIBFFI:
        with raises(cb.DeclarationError, "libffi cannot pass", "aligned"):
            lib.make_aligned(7)
    if not LIBFFI:
        check_record("aligned")


def test_a_matrix_by_value():
    assert list(lib.transpose([[[1, 2], [3, 4]]]).m[0]) == [1, 3]
    assert list(lib.transpose_through(lambda m: m, {"m": [[1, 2], [3, 4]]}).m[1]) == [2, 4]


def test_a_record_in_the_last_integer_register():
    assert lib.after_five_integers(1, 2, 3, 4, 5, 0.25, [6, 7.5]) == 0.25


def test_c_gets_a_copy_of_a_record():
    record = lib.large(v=[1, 2, 3, 4])
    lib.wipe(record)
    lib.wipe(record)
    assert list(record.v) == [1, 2, 3, 4]


def test_a_record_of_another_type_is_refused():
    with raises(TypeError, "point", "mixed"):
        lib.add_points(lib.mixed(), [1, 2])
    with raises(OverflowError, "y"):
        lib.add_points([1, 2], {"y": 2**40})


def test_a_raw_function_pointer():
    assert cb.func(cb.address(lib.negate), "int(int)")(4) == -4
    with raises(ValueError, "NULL"):
        cb.func(0, "int(int)")


def test_errno_is_saved_straight_after_the_call():
    assert cb.load(LIBC).func("int remove(const char *)")("/no/such/file") == -1
    for _ in range(100):
        cb.new("char[100000]")
    collect()
    assert cb.errno() == ENOENT


def test_errno_can_be_set():
    cb.errno(7)
    assert lib.current_errno() == 7


@only_if(WINDOWS)
def test_errno_and_the_last_error_are_saved_apart():
    lib.set_errors(13, 1234, 0)
    assert cb.errno() == 13
    assert cb.last_error() == 1234


def test_fails_on():
    checked = lib.func("int set_errors(int, unsigned, int)", fails_on=-1)
    assert checked(0, 0, 5) == 5
    with raises(FileNotFoundError, "set_errors"):
        checked(ENOENT, ENOENT, -1)


@only_if(WINDOWS)
def test_kernel32():
    kernel32 = cb.load("kernel32")
    assert kernel32.func("int WINAPI MulDiv(int, int, int)")(10, 30, 4) == 75
    path = cb.new("wchar_t[260]")
    assert kernel32.func("DWORD WINAPI GetModuleFileNameW(HMODULE, LPWSTR, DWORD)")(None, path, 260) > 0
    assert ".exe" in cb.string(path)
    with raises(OSError, "CloseHandle", "6"):
        kernel32.func("BOOL WINAPI CloseHandle(HANDLE)", fails_on=0)(None)
    assert cb.last_error() == 6


def test_a_library_may_throw_and_catch():
    assert cb.load(fixture("exceptions")).func("int catch_inside(int)")(3) == -3


@only_if(not (WINDOWS and BITS == 32))  # 32-bit mingw's unwinder ends the process itself
def test_an_escaping_exception_is_an_error():
    with raises(cb.CallError, "a C++ exception"):
        cb.load(fixture("exceptions")).func("int throw_past_destructor(void)")()


def test_map_over_strings():
    assert list(cb.map(lib.length, ["a", "three"])) == [1, 5]


def test_map():
    assert list(cb.map(lib.negate, cb.new("int[]", [1, 2, 3]))) == [-1, -2, -3]
    power = cb.load(LIBM).func("double pow(double, double)")
    results = cb.new("double[3]")
    cb.map(power, 2, cb.new("double[]", [1, 2, 3]), out=results)
    assert list(results) == [2, 4, 8]
    with raises(ValueError, "2", "3"):
        cb.map(power, cb.new("double[2]"), cb.new("double[3]"))
    with raises(ValueError, "3", "4"):
        cb.map(power, 2, cb.new("double[4]"), out=results)
