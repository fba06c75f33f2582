"""What only Python has: error classes, str and bytes, complex numbers, slices and bound methods."""

import enum
import errno
import gc
import shutil
import weakref

import pytest
from support import LIBC, fixture, raises

import callbridge as cb


def test_error_classes():
    for error in cb.LoadError, cb.SymbolError, cb.DeclarationError, cb.LifetimeError:
        assert issubclass(error, cb.Error)
    assert issubclass(cb.LoadError, OSError)
    assert issubclass(cb.SymbolError, AttributeError)


def test_a_with_block_unloads():
    with cb.load(fixture("DllDeneme")) as dll:
        add = dll.func("int Add(int, int)")
        assert add(1, 2) == 3
    with raises(cb.LifetimeError):
        add(1, 2)


def test_fails_on_carries_errno():
    with pytest.raises(FileNotFoundError) as caught:
        cb.load(LIBC).func("int remove(const char *)", fails_on=-1)("/no/such/file")
    assert caught.value.errno == errno.ENOENT


def test_a_nul_inside_text_is_an_error_but_bytes_may_hold_one(lib):
    with raises(ValueError, "length", "NUL"):
        lib.length("a\0b")
    with raises(ValueError, "NUL"):
        lib.wide_length("a\0b")
    assert lib.length(b"a\0b") == 1


def test_bytes_and_text_come_back_as_asked():
    text = cb.new("char[]", "dağ")
    assert (cb.string(text), cb.bytes(text)) == ("dağ", "dağ".encode())


def test_anything_with_an_index_is_an_integer(lib):
    assert lib.echo_int32(enum.IntEnum("Level", {"HIGH": 7}).HIGH) == 7
    with raises(OverflowError):
        lib.echo_int64(10**100)


def test_complex_numbers(lib):
    assert lib.func("double _Complex rotate(double _Complex)")(1 + 2j) == -2 + 1j
    assert cb.new("float _Complex", 0.5j).value == 0.5j


def test_slices_and_iteration():
    numbers = cb.new("int[]", [1, 2, 3, 4])
    assert list(numbers[1:3]) == [2, 3]
    numbers[2:4] = [30, 40]
    assert [*numbers] == [1, 2, 30, 40]
    with raises(OverflowError):
        numbers[0:2] = [10, 2**40]
    assert numbers[0] == 1


def test_equal_pointers_hash_alike():
    numbers = cb.new("int[2]")
    assert len({numbers + 1, numbers + 1, numbers + 0}) == 2


def test_the_callbacks_own_exception_is_raised(lib):
    error = KeyError("mine")

    def fail(_):
        raise error

    with pytest.raises(KeyError) as caught:
        lib.apply(fail, 0)
    assert caught.value is error
    assert caught.traceback[-1].name == "fail"


def test_a_bound_method_is_valid_while_its_object_lives(lib):
    class Scaler:
        def scale(self, x):
            return 3 * x

    scaler = Scaler()
    lib.keep(scaler.scale)
    gc.collect()
    assert lib.call_kept(2) == 6
    del scaler
    with raises(cb.LifetimeError):
        lib.call_kept(2)


def test_a_built_in_function_is_a_callback(lib):
    assert lib.apply(abs, -4) == 4


def test_freeing_while_the_arguments_are_converted_cannot_crash(lib):
    numbers = cb.new("int[]", [1, 2])

    class Count:
        def __index__(self):
            cb.free(numbers)
            return 2

    with raises(cb.LifetimeError):
        lib.sum_ints(numbers, Count())


def test_a_box_converts_by_its_value_and_never_by_its_bytes():
    assert (int(cb.new("char", ord("7"))), float(cb.new("double", 0.5))) == (55, 0.5)
    with raises(TypeError, "not a number"):
        int(cb.new("char[2]", "12"))


def test_an_opaque_pointer_has_no_attributes():
    assert not hasattr(cb.cast("struct unknown *", 8192), "field")


def test_a_long_chain_of_links_is_freed_without_recursing():
    head = cb.new("void *[1]")
    tail = weakref.ref(head)
    for _ in range(100_000):
        head = cb.new("void *[1]", [head])
    assert tail() is not None
    del head
    assert tail() is None


def test_a_pointer_into_an_unloaded_library_is_an_error(tmp_path):
    with cb.load(shutil.copy(fixture("cases"), tmp_path)) as library:
        squares = library.func("int *static_squares(void)")()
        assert squares[2] == 4
    with raises(cb.LifetimeError, "unloaded"):
        squares[2]
