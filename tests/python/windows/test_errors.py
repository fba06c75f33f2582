"""Windows' errors become Python's."""

import pytest

import callbridge as cb


def test_a_failed_win32_call_raises_its_error():
    delete = cb.load("kernel32").func("BOOL WINAPI DeleteFileW(LPCWSTR)", fails_on=0)
    with pytest.raises(FileNotFoundError) as caught:
        delete("no such file")
    assert caught.value.winerror == cb.last_error() == 2
