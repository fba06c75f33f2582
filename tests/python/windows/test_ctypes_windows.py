"""What callbridge.ctypes has only on Windows."""

import ctypes
import errno

import pytest
from support import fixture, raises

import callbridge.ctypes as front
from callbridge.ctypes import wintypes

FILE_NOT_FOUND = 2


def test_windll_finds_names_and_ordinals():
    dll = front.windll.LoadLibrary(fixture("DllDeneme"))
    assert isinstance(dll, front.CDLL) and isinstance(dll, ctypes.WinDLL)
    assert dll.Topla(15855, 98888) == dll[1](15855, 98888) == 114743
    dll.Topla.argtypes = (wintypes.INT, wintypes.INT)
    with raises(TypeError, "takes 2 arguments (3 given)"):
        dll.Topla(1, 2, 3)


def test_oledll_raises_a_failed_hresult():
    echo = front.OleDLL(fixture("cases")).echo_int32
    assert echo(1) == 1
    with pytest.raises(OSError) as caught:
        echo(0x80004005)
    assert caught.value.winerror & 0xFFFFFFFF == 0x80004005


def test_use_last_error_keeps_the_standard_modules_copy():
    kernel32 = front.WinDLL("kernel32", use_last_error=True, winmode=0)
    ctypes.set_last_error(1234)
    assert kernel32.GetLastError() == 1234
    assert not kernel32.DeleteFileW("no such file")
    front.windll.kernel32.SetLastError(0)
    assert front.get_last_error() == FILE_NOT_FOUND


@pytest.mark.parametrize("failing", [front, ctypes])
@pytest.mark.parametrize("asking", [front, ctypes])
def test_the_last_error_survives_until_it_is_asked_for(failing, asking):
    delete, ask = failing.WinDLL("kernel32").DeleteFileW, asking.WinDLL("kernel32").GetLastError
    front.windll.kernel32.SetLastError(0)
    assert (delete("no such file"), ask()) == (0, FILE_NOT_FOUND)


def test_use_errno_reads_pythons_c_runtime():
    assert front.CDLL("ucrtbase", use_errno=True)._wrmdir("no such folder") == -1
    assert front.get_errno() == errno.ENOENT


def test_an_access_violation_is_an_os_error():
    # faulthandler prints a traceback for it, although it is handled.
    with raises(OSError, "access violation"):
        front.CDLL(fixture("cases")).move_point(None, 1, 1)
