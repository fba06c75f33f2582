"""Lengths, lists, handles, constants and status codes, as real libraries use them."""

from support import LIBC, LINUX, cases, fixture, only_if, raises

import callbridge as cb

lib = cases()
c = cb.load(LIBC)


def test_an_out_array_takes_its_length_from_an_argument():
    ramp = lib.func("void ramp(out double v[n], int n)")
    assert list(ramp(3)) == [0, 1, 2]
    assert [len(ramp(0)), ramp(5000)[4999]] == [0, 4999]
    with raises(ValueError, "'v'", "'n', which is negative"):
        ramp(-1)
    assert list(lib.func("void ramp(inout double v[n + 1], int n)")([7, 7, 7], 2)) == [0, 1, 7]


def test_out_arrays_keep_their_order():
    both = lib.func("int two_ramps(out int a[n], int n, out int b[2], out int *total)")
    result, first, second, total = both(3)
    assert [result, list(first), list(second), total] == [5, [0, 1, 2], [8, 9], 5]


def test_out_text_of_a_stated_length():
    assert lib.func("int fill_letters(out char text[*size], inout unsigned *size)")(3) == (0, "xxx", 3)


def test_a_stated_length_is_checked():
    for signature in [
        "void ramp(double v[n], int n)",
        "void ramp(_Out_writes_(n) double *v, int n)",
        "__attribute__((access(write_only, 1, 2), nonnull)) void ramp(double *v, int n)",
    ]:
        ramp, values = lib.func(signature), cb.new("double[]", [9, 9, 9])
        with raises(IndexError, "argument 1 'v'", "24 bytes", "at least 32", "'n'"):
            ramp(values, 4)
        with raises(IndexError, "16 bytes"):
            ramp(values + 1, 3)
        assert list(values) == [9, 9, 9]
        ramp(values, 3)
        assert list(values) == [0, 1, 2]
    with raises(ValueError, "NULL", "'n'"):
        lib.func("void ramp(_Out_writes_(n) double *v, int n)")(None, 1)


def test_a_length_in_bytes_and_behind_a_pointer():
    fill = lib.func("int fill_letters(_Out_writes_bytes_opt_(*size) int *text, unsigned *size)")
    size = cb.new("unsigned", 99)
    assert [fill(None, size), size.value] == [4, 4]
    assert fill(cb.new("int[1]"), size) == 0
    size.value = 5
    with raises(IndexError, "4 bytes", "at least 5", "'size'"):
        fill(cb.new("int[1]"), size)


def test_a_list_and_text_are_as_long_as_they_are():
    first = lib.func("int first_of(const int v[n], int n)")
    assert first([7, 8], 2) == 7
    with raises(IndexError, "8 bytes", "at least 12"):
        first([7, 8], 3)
    last = lib.func("int last_byte(_In_reads_bytes_(n) const void *text, int n)")
    assert last("ab", 3) == 98
    with raises(IndexError, "3 bytes", "at least 4"):
        last("ab", 4)


def test_a_field_is_no_longer_than_itself():
    lib.declare("typedef struct { double v[2], after; } ramped;")
    with raises(IndexError, "16 bytes"):
        lib.func("void ramp(double v[n], int n)")(lib.ramped().v, 3)


def test_text_may_end_before_its_stated_length():
    compare = c.func("int strncmp(_In_reads_or_z_(n) const char *a, const char *b, size_t n)")
    assert [compare("ab", "ab", 50), compare(cb.new("char[]", "ab"), "ab", 50)] == [0, 0]
    with raises(IndexError, "2 bytes", "at least 50"):
        compare(cb.new("char[2]", "ab"), "ab", 50)


@only_if(LINUX)
def test_glibc_states_its_lengths():
    unistd = cb.load(LIBC, header="unistd.h")
    with raises(IndexError, "read()", "8 bytes", "at least 100"):
        unistd.read(-1, cb.new("char[8]"), 100)
    with raises(IndexError, "write()", "at least 5"):
        unistd.write(-1, "abc", 5)
    with raises(TypeError, "execl()", "until a NULL"):
        unistd.execl("/none", "none")
    assert [unistd.write(-1, "abc", 3), unistd.execl("/none", "none", None)] == [-1, -1]


def test_map_refuses_what_it_cannot_check():
    with raises(TypeError, "lengths"):
        cb.map(lib.func("void ramp(double v[n], int n)"), cb.new("double[1]"), [5])


def test_a_null_follows_a_list_of_pointers():
    for words in ["char *const words[]", "const char *const *", "const char **", "char **"]:
        count = lib.func(f"int count_words({words})")
        assert [count([]), count(["echo", "a"])] == [0, 2]


def test_a_sentinel_is_demanded():
    count = lib.func("__attribute__((sentinel)) int count_until_null(const char *, ...)")
    assert [count("a", None), count("a", "b", None)] == [1, 2]
    with raises(TypeError, "until a NULL"):
        count("a")
    with raises(TypeError, "until a NULL"):
        count("a", "b")


def test_a_list_is_copied_for_any_pointer():
    assert lib.func("int first_of(int *)")([5]) == 5
    lib.declare("typedef struct { int seconds, rest; } span;")
    assert lib.func("int first_of(span *)")({"seconds": 6}) == 6
    with raises(TypeError, "C wrote to the copy", 'new("int[]", items)'):
        lib.func("int bump(int *)")([5])
    with raises(TypeError, "C wrote to the copy", 'new("span", items)'):
        lib.func("int bump(span *)")({"seconds": 6})
    with raises(TypeError, "C wrote to the copy"):
        lib.func("void ramp(double *, int)")([0], 9)


def test_a_number_for_a_pointer_is_told_to_be_a_list():
    with raises(TypeError, "give [5]"):
        lib.func("int first_of(const int *)")(5)
    with raises(TypeError, "give [0]", 'new("int", 0) if C writes', "NULL is"):
        lib.func("int bump(int *)")(0)


def test_a_box_of_a_pointer_is_ambiguous_for_void():
    same, box = lib.func("void *same_pointer(void *)"), cb.new("void *", cb.cast("void *", 0x10000))
    with raises(TypeError, "box.value", "addressof(box)"):
        same(box)
    with raises(TypeError, "box.value", "addressof(box)"):
        same(cb.new("char *"))
    assert [cb.address(same(box.value)), cb.address(same(cb.addressof(box)))] == [0x10000, cb.address(box)]
    words = cb.new("const char *", "\x05")
    assert lib.func("int count_until_null(const char *, ...)")("a", words, None) == 2


def test_a_lone_record_is_ambiguous_for_its_own_pointer():
    lib.declare("typedef struct chained { struct chained *next; int n; } chained;")
    other = lib.chained(None, 4)
    with raises(TypeError, "new(T, other)", "next=other"):
        lib.chained(other)
    assert [cb.new(lib.chained, other).n, lib.chained({"next": other}).next.n] == [4, 4]


def test_a_constant_passes_with_either_sign():
    own = cases()
    own.declare("#define E_BUSY 0x80000203\n#define NONE (-2)\n")
    signed, unsigned = own.func("int identity(int)"), own.func("unsigned identity(unsigned)")
    assert [signed(own.E_BUSY), unsigned(own.NONE)] == [-2147483133, 4294967294]
    assert own.new("int", own.E_BUSY).value == -2147483133
    with raises(OverflowError, "out of range"):
        signed(0x80000204)
    with raises(OverflowError, "out of range"):
        unsigned(-3)
    with raises(OverflowError, "out of range"):
        own.new("uint64_t", own.NONE)
    with raises(OSError, "identity() failed"):
        own.func("int identity(int)", fails_on=own.E_BUSY)(own.E_BUSY)


def test_a_letter_is_a_char():
    assert [cb.new("char", "U").value, cb.new("char16_t", "ğ").value, cb.new("char", "\0").value] == [
        85,
        0x11F,
        0,
    ]
    with raises(TypeError, "one character"):
        cb.new("char", "UP")
    with raises(TypeError, "one character"):
        cb.new("char", "ğ")
    with raises(TypeError, "expected an integer"):
        cb.new("uint8_t", "5")


def test_zero_is_a_null_handle():
    lib.declare("typedef struct window *window_handle;")
    for handle in ["void *", "HANDLE", "window_handle"]:
        same = lib.func(f"void *same_pointer({handle})")
        assert same(0) is None
        with raises(TypeError, "if it is an address"):
            same(1)


def test_a_boolean_for_a_librarys_own_truth_type():
    lib.declare("typedef enum { SDL_FALSE, SDL_TRUE } SDL_bool; typedef int gboolean;")
    for truth in ["SDL_bool", "gboolean"]:
        same = lib.func(f"int identity({truth})")
        assert [same(True), same(False)] == [1, 0]


def test_an_integer_is_rounded_once_for_a_float():
    # The last bit breaks the tie, and a double would lose it.
    number = cb.cast("int64_t", 2**60) + cb.cast("int64_t", 2**36) + 1
    assert cb.new("float", number).value == 2.0**60 + 2.0**37


def test_a_macro_may_cast_const_away():
    lib.declare("int last_byte(void *);\n#define LAST(name) last_byte((void *)(name))\n")
    lib.declare("#define LAST_CHAR(name) last_byte((char *)name)\n")
    assert [lib.LAST("host"), lib.LAST_CHAR("host")] == [116, 116]


def test_namesakes_are_told_apart():
    other = cb.load(fixture("DllDeneme"))
    other.declare("struct twin { float x; };")
    lib.declare("struct twin { int x; };")
    with raises(
        TypeError, "declared text for cases", "for DllDeneme", "'int' in the first and 'float' in the second"
    ):
        lib.func("int first_of(struct twin *)")(other.new("struct twin"))
    with raises(TypeError, "member 'x'"):
        lib.new("struct twin", other.new("struct twin"))


def test_a_condition_raises_with_the_names_of_the_status():
    own = cases()
    own.declare(
        "enum { DEV_OK, DEV_BUSY_ERROR = -3, DEV_IDLE = -3, OTHER = -3 };\n#define E_BUSY 0x80000203\n"
    )
    below = own.func("int identity(int)", fails_on="< 0")
    assert [below(0), below(7)] == [0, 7]
    with raises(cb.StatusError, "identity() failed: it returned -3 (DEV_BUSY_ERROR, OTHER, DEV_IDLE)"):
        below(-3)
    with raises(cb.StatusError, "-2147483133 (0x80000203, E_BUSY)"):
        below(own.E_BUSY)
    with raises(cb.StatusError, "(DEV_BUSY_ERROR, DEV_IDLE)"):
        own.func("int identity(int)", fails_on=" !=DEV_OK")(-3)
    with raises(cb.StatusError, "E_BUSY"):
        own.func("int identity(int)", fails_on="== E_BUSY")(own.E_BUSY)
    with raises(cb.StatusError, "returned 0"):
        own.func("void *same_pointer(void *)", fails_on="== NULL")(None)


def test_every_comparison():
    def check(operator, bad, good):
        checked = lib.func("int identity(int)", fails_on=f"{operator} 5")
        assert checked(good) == good
        with raises(cb.StatusError, f"returned {bad}"):
            checked(bad)

    check("<", 4, 5)
    check("<=", 5, 6)
    check(">", 6, 5)
    check(">=", 5, 4)
    check("==", 5, 4)
    check("!=", 4, 5)


def test_a_condition_that_cannot_work_is_refused():
    with raises(ValueError, "never < 0"):
        lib.func("unsigned identity(int)", fails_on="< 0")
    with raises(ValueError, "always"):
        lib.func("short identity(int)", fails_on="!= 100000")
    with raises(ValueError, "no comparison"):
        lib.func("int identity(int)", fails_on="negative")
    with raises(cb.DeclarationError, "fails_on", "NO_SUCH"):
        lib.func("int identity(int)", fails_on="!= NO_SUCH")


def test_a_resolver_is_asked_for_what_is_not_exported():
    find, asked = lib.func("void *find_hidden(const char *)"), []

    def resolver(name):
        asked.append(name)
        return find(name)

    own = cb.load(fixture("cases"), resolver=resolver)
    own.declare("int triple(int), identity(int), absent(int);\n#define NINE_TIMES(n) triple(triple(n))\n")
    assert [own.identity(2), own.triple(2), asked] == [2, 6, ["triple"]]
    assert [own.NINE_TIMES(2), own.func("int triple(int)")(1)] == [18, 3]
    with raises(cb.SymbolError, "absent", "the resolver gave NULL"):
        own.absent(1)
    assert cb.load(fixture("cases"), resolver=find).func("int triple(int)")(5) == 15
    with raises(TypeError, "resolver", "a function"):
        cb.load(fixture("cases"), resolver="find_hidden")
