"""A DLL built by Free Pascal, as Delphi's are."""

from support import BITS, LIBFFI, WINDOWS, collect, fixture, only_if, raises

import callbridge as cb


@only_if(WINDOWS)
def test_each_convention():
    dll = cb.load(fixture("pascal"))
    assert dll.func("ByStdcall", "int stdcall(int, int, int, int, int)")(1, 2, 3, 4, 5) == 12345
    assert dll.func("ByPascal", "int pascal(int, int, int, int, int)")(1, 2, 3, 4, 5) == 12345
    if LIBFFI and BITS == 32:
        with raises(cb.DeclarationError, "libffi", "Register"):
            dll.func("ByRegister", "int register(int, int, int, int, int)")(1, 2, 3, 4, 5)
    if not LIBFFI or BITS == 64:
        assert dll.func("ByRegister", "int register(int, int, int, int, int)")(1, 2, 3, 4, 5) == 12345


@only_if(WINDOWS)
def test_initialization_and_finalization_run():
    collect()  # an earlier handle would keep the library loaded
    dll = cb.load(fixture("pascal"))
    stage = cb.new("int")
    dll.func("void stdcall Watch(int *)")(stage)
    assert stage.value == 1
    dll.unload()
    assert stage.value == 2


@only_if(WINDOWS)
def test_it_calls_back():
    each = cb.load(fixture("pascal")).func("SumOf", "int stdcall(int (stdcall *)(int), int)")
    assert each(lambda number: number * number, 4) == 30
