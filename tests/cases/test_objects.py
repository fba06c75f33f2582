"""C++ objects, C's tables of functions, and counted references, by each compiler's rules."""

from support import FIXTURES, LIBFFI, WINDOWS, collect, fixture, raises

import callbridge as cb

LIBRARIES = ["lib"]
BUILDS = ["objects"]
# libffi does not follow Microsoft's rules for a method's record.
if WINDOWS and not LIBFFI:
    BUILDS.append("objects_msvc")


def load(build):
    return cb.load(fixture(build), header=f"{FIXTURES}/objects.h")


class Ears:
    def heard(self, text, times):
        self.last = cb.string(text)
        return 2 * times

    def swap(self, pair):
        return [pair.b, pair.a]


def test_virtual_methods_from_a_header_or_debug_info():
    for build in BUILDS:
        for lib in [load(build), cb.load(fixture(build))]:
            box = lib.new_box(5)
            for _ in range(3):
                assert box.scale(3, 1) == 16
            assert cb.string(box.name()) == "box"
            assert box.span(0.5).low == -5
            assert box.get(1).a == 6
            assert box.total == 5
            before = lib.live_boxes()
            box.delete()
            assert lib.live_boxes() == before - 1


def test_values_choose_an_overload():
    for build in BUILDS:
        lib = load(build)
        box = lib.new_box(5)
        assert box.add(2) == 7
        assert box.add(0.5) == 7.5
        assert box.add("A") == 72
        assert box["add(double)"](1) == 8
        assert box.total == 7
        with raises(TypeError, "fit no overload of Box.add", "add(const char *)"):
            box.add(1, 2)
        box.delete()


def test_a_variadic_method():
    for build in BUILDS:
        lib = load(build)
        box = lib.new_box(5)
        assert box.sum(3, 10, 20, 30) == 65
        box.delete()


def test_an_object_passes_for_its_bases():
    for build in BUILDS:
        lib = load(build)
        box = lib.new_box(5)
        assert lib.tag_of(box) == 77
        assert cb.string(lib.name_of(box)) == "box"
        with raises(TypeError, "Tagged"):
            lib.tag_of(lib.the_counter())
        box.delete()


def test_an_exported_method_as_a_function():
    for build in BUILDS:
        lib = load(build)
        box = lib.new_box(5)
        pair = lib.func("Box::get", "Pair(Box *, int)")(box, 2)
        assert (pair.a, pair.b) == (7, 77)
        box.delete()


def test_an_object_outlives_its_librarys_handle():
    box = load("objects")["new_box"](5)
    collect()
    assert box.get(1).a == 6
    box.delete()


def test_misuse_is_an_error():
    lib = load("objects")
    box = lib.new_box(5)
    with raises(TypeError, "Box.scale", "2 arguments"):
        box.scale(1)
    with raises(TypeError, "Box.scale", "argument 2 'plus'"):
        box.scale(1, "many")
    with raises(AttributeError, "scale"):
        box.scael(1, 2)
    with raises(ValueError, "no such virtual method"):
        lib.new("Box").scale(1, 2)
    box.delete()


def test_a_table_of_functions_in_c():
    lib = load("objects")
    counter = lib.the_counter()
    assert counter.next(2) == 2
    assert counter.lpVtbl.next(counter, 3) == 5


def test_cxx_calls_a_scripts_object_until_it_deletes_it():
    for build in BUILDS:
        lib = load(build)
        box = lib.new_box(5)
        ears = Ears()
        box.listen(cb.implement(lib.Listener, ears))
        collect()
        assert box.tell("hello") == 10
        assert ears.last == "hello"
        assert box.swapped(1, 2).a == 2
        box.drop_listener()
        box.delete()


def test_an_error_in_a_scripts_method_reaches_the_caller():
    class Deaf:
        def heard(self, text, times):
            raise RuntimeError("too loud")

        def swap(self, pair):
            return pair

    lib = load("objects")
    box = lib.new_box(5)
    listener = cb.implement(lib.Listener, Deaf())
    box.listen(listener)
    with raises(RuntimeError, "too loud"):
        box.tell("hello")
    box.delete()
    cb.free(listener)


def test_a_method_whose_result_is_needed_cannot_be_left_out():
    class Half:
        def heard(self, text, times):
            return 0

    lib = load("objects")
    with raises(TypeError, "Listener.swap", "lacks it"):
        cb.implement(lib.Listener, Half())
    with raises(TypeError, "no virtual methods"):
        cb.implement(lib.Pair, Half())


def test_a_status_is_raised_and_outputs_come_back():
    for build in BUILDS:
        lib = load(build)
        shelf = lib.make_shelf(3)
        assert shelf.Put(9) == 0
        assert shelf.GetEnds() == (3, 9)
        assert shelf.Clone().GetEnds() == (9, 9)
        first = lib.new("int")
        assert shelf.GetEnds(first) == 9
        assert first.value == 3
        for _ in range(2):
            assert shelf.Echo(1) == 1
            with raises(cb.StatusError, "IShelf.Echo() failed", "0x80004005"):
                shelf.Echo(-2147467259)
        with raises(cb.StatusError, "make_shelf() failed", "0x80070057"):
            lib.make_shelf(-1)


def test_an_output_that_turns_out_to_be_an_array_is_an_error():
    lib = load("objects")
    assert [lib.get_corners(1), lib.get_pairs(1).a] == [7, 7]
    for get in [lib.get_corners, lib.get_pairs]:
        with raises(TypeError, "argument 2 'values'", "more than one item"):
            get(100)


def test_a_reference_is_released_once():
    for build in BUILDS:
        lib = load(build)
        collect()
        before = lib.live_shelves()
        shelf = lib.new_shelf()
        other = cb.query(shelf, lib.IShelf)
        assert lib.references_of(shelf) == 2
        with raises(TypeError, "takes 0 arguments"):
            other.AddRef(1)
        with raises(TypeError, "takes 0 arguments"):
            other.Release(1)
        assert other.AddRef() == 3
        assert other.Release() == 2
        assert other.Release() == 1
        with raises(cb.LifetimeError, "freed"):
            other.Put(1)
        with raises(cb.StatusError, "query(IShelf, IAbsent)", "0x80004002"):
            cb.query(shelf, lib.IAbsent)
        for _ in range(200):
            shelf.Clone()
        del other
        collect()
        assert (lib.references_of(shelf), lib.live_shelves()) == (1, before + 1)
        del shelf
        collect()
        assert lib.live_shelves() == before


def test_a_scripts_com_object_lives_while_c_holds_it():
    numbers = []

    class Mirror:
        def Put(self, number):
            numbers.append(number)

    for build in BUILDS:
        lib = load(build)
        shelf = lib.new_shelf()
        mirror = cb.implement(lib.IShelf, Mirror())
        assert cb.query(mirror, lib.IUnknown) == mirror
        with raises(cb.StatusError, "0x80004001"):
            mirror.Echo(0)
        with raises(cb.StatusError, "0x80004002"):
            cb.query(mirror, lib.IAbsent)
        shelf.Mirror(mirror)
        del mirror
        collect()
        shelf.Put(4)
        shelf.Mirror(None)
    assert len(numbers) == len(BUILDS)
