"""What is remembered to be quick must give what the first time gave, and follow new declarations."""

import inspect
import pickle
import random

import pytest
from support import fixture, raises

import callbridge as cb


@pytest.fixture
def fresh():
    return cb.load(fixture("DllDeneme"))


def test_a_missing_field_may_become_a_macro(fresh):
    fresh.declare("typedef struct { struct { int seconds; } time; } stamp; typedef struct { int x; } other;")
    stamp, other = fresh.stamp([[7]]), fresh.other()
    for _ in range(3):
        with raises(AttributeError, "'stamp' has no field 'when'; it has time"):
            _ = stamp.when
    with raises(AttributeError, "'other' has no field 'when'; it has x"):
        _ = other.when
    assert not hasattr(stamp, "when")
    fresh.declare("#define when time.seconds")
    assert stamp.when == 7


def test_a_types_text_follows_its_macro(fresh):
    for name, size in ("char", 1), ("double", 8):
        fresh.declare(f"#undef ITEM\n#define ITEM {name}")
        assert [cb.sizeof(fresh.new("ITEM[2]")) for _ in range(3)] == [2 * size] * 3
    with raises(cb.DeclarationError, "ITEM"):
        cb.new("ITEM[2]")


def test_a_missing_name_has_its_whole_message(fresh):
    fresh.declare("enum { COLOUR };")
    assert not hasattr(fresh, "COLOR")
    assert "COLOR" not in fresh
    with pytest.raises(cb.SymbolError) as caught:
        _ = fresh.COLOR
    error, message = caught.value, str(caught.value)
    assert message.endswith("did you mean 'COLOUR'?")
    assert error.args == pickle.loads(pickle.dumps(error)).args == (message,)
    assert repr(error) == f"SymbolError({message!r})"
    error.args = ("changed",)
    assert str(error) == "changed"
    fresh.declare("enum { COLOR = 4 };")
    assert fresh.COLOR == 4


def test_a_method_gives_way_to_a_declared_name(fresh):
    assert [fresh.cast("int", 3) for _ in range(3)] == [3] * 3
    fresh.declare("enum { cast = 9 };")
    assert fresh.cast == 9


def test_arguments_go_by_position_or_by_name(fresh):
    assert cb.new(init=5, type="int").value == fresh.new("int", init=5).value == 5
    assert cb.string(cb.new("char[]", "text"), None, encoding=None) == "text"
    assert str(inspect.signature(cb.string)) == "(pointer, n=None, *, encoding=None)"
    assert str(inspect.signature(fresh.new)) == "(type, init=None)"
    assert pickle.loads(pickle.dumps(cb.new)) is cb.new
    for wrong, message in (
        (lambda: cb.new(), "new() lacks the argument 'type'"),
        (lambda: cb.string(None, 1, "ascii"), "string() takes at most 2 positional arguments, got 3"),
        (lambda: cb.new("int", type="int"), "new() got 'type' twice"),
        (lambda: cb.typeof(it=1), "typeof() takes no argument 'it'"),
        (lambda: cb.offsetof("int", b"x"), "argument 'field': expected text"),
        (lambda: cb.Library.new(None, "int"), "Library"),
    ):
        with raises(TypeError, message):
            wrong()


def test_numpys_scalars_are_checked_once_their_class_is_known():
    import numpy

    small, real = cb.new("signed char"), cb.new("float")
    for _ in range(2):
        small.value, real.value = numpy.int64(-128), numpy.float32(1.5)
        assert (small.value, real.value) == (-128, 1.5)
        for box, value in (
            (small, numpy.uint8(128)),
            (small, numpy.uint64(2**64 - 1)),
            (real, numpy.float64(1e39)),
        ):
            with pytest.raises(OverflowError):
                box.value = value
        with pytest.raises(TypeError):
            small.value = numpy.float64(1)
        assert cb.new("uint64_t", numpy.uint64(2**64 - 1)).value == 2**64 - 1


def test_a_bit_field_keeps_its_neighbours_and_its_range():
    choose = random.Random(1)
    for _ in range(200):
        name, size = choose.choice([("char", 8), ("short", 16), ("int", 32), ("long long", 64)])
        sign, width, before = (
            choose.choice(["signed", "unsigned"]),
            choose.randint(1, size),
            choose.randint(1, 7),
        )
        members = f"{sign} {name} a : {before}, b : {width}, c : 2;"
        record = cb.new(f"struct __attribute__((packed)) {{ {members} }}")
        ones = -1 if sign == "signed" else 2**before - 1
        record.a, record.c = ones, 1
        least = -(2 ** (width - 1)) if sign == "signed" else 0
        most = least + 2**width - 1
        for value in least, most, choose.randint(least, most):
            record.b = value
            assert (record.a, record.b, record.c) == (ones, value, 1)
        for value in least - 1, most + 1:
            with pytest.raises(OverflowError):
                record.b = value
