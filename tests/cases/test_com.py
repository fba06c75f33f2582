"""Windows' own COM objects, with no header."""

from support import FIXTURES, WINDOWS, collect, fixture, only_if, raises

import callbridge as cb

LIBRARIES = ["ole", "automation", "kernel", "vendor"]


def start():
    ole = cb.load("ole32")
    ole.CoInitializeEx(None, ole.COINIT_APARTMENTTHREADED)
    return ole


def stop(ole):
    collect()
    ole.CoUninitialize()


@only_if(WINDOWS)
def test_a_shortcut_is_made_and_read_back():
    ole = start()
    kernel = cb.load("kernel32")
    file = f"{FIXTURES}/notes.lnk"
    link = cb.create(ole.CLSID_ShellLink, ole.IShellLinkW)
    link.SetPath("C:\\windows\\notepad.exe")
    link.SetArguments("ödev.txt")
    link.SetShowCmd(3)
    assert link.GetShowCmd() == 3
    cb.query(link, ole.IPersistFile).Save(file, 1)

    again = cb.create("{00021401-0000-0000-C000-000000000046}", ole.IPersistFile)
    again.Load(file, 0)
    assert "notes.lnk" in again.GetCurFile()
    assert again.GetClassID().value == ole.CLSID_ShellLink.value
    read = cb.query(again, "IShellLinkW")
    text = ole.new("WCHAR[260]")
    read.GetPath(text, 260, None, 0)
    assert cb.string(text) == "C:\\windows\\notepad.exe"
    read.GetArguments(text, 260)
    assert cb.string(text) == "ödev.txt"
    assert kernel.DeleteFileW(file) == 1
    with raises(cb.StatusError, "IPersistFile.Load() failed", "not found", "0x80070002"):
        again.Load(file, 0)
    stop(ole)


@only_if(WINDOWS)
def test_a_stream_gives_back_what_was_written():
    ole = start()
    stream = ole.CreateStreamOnHGlobal(None, 1)
    assert stream.Write(b"round\0trip", 10) == 10
    assert stream.Seek(6, ole.STREAM_SEEK_SET) == 6
    room = ole.new("char[8]")
    assert stream.Read(room, 8) == 4
    assert cb.string(room) == "trip"
    assert stream.Clone().Seek(0, ole.STREAM_SEEK_END) == 10
    stop(ole)


@only_if(WINDOWS)
def test_windows_calls_a_scripts_stream():
    sizes = []

    class Sink:
        def Write(self, data, size, written):
            sizes.append(size)
            if written:
                written[0] = size

    ole = start()
    link = cb.create(ole.CLSID_ShellLink, ole.IShellLinkW)
    link.SetDescription("notes")
    cb.query(link, ole.IPersistStream).Save(cb.implement(ole.IStream, Sink()), 1)
    total = 0
    for size in sizes:
        total = total + size
    assert total > 76  # the size of a shortcut's header
    stop(ole)


@only_if(WINDOWS)
def test_failures_say_why():
    ole = start()
    with raises(cb.StatusError, "REGDB_E_CLASSNOTREG"):
        cb.create("5e1f0003-1111-2222-0102-030405060708", ole.IUnknown)
    with raises(cb.StatusError, "No.Such.Class"):
        cb.create("No.Such.Class", ole.IUnknown)
    with raises(cb.StatusError, "E_NOINTERFACE"):
        cb.create(ole.CLSID_ShellLink, ole.IStream)
    with raises(TypeError, "no COM interface"):
        cb.create(ole.CLSID_ShellLink, ole.POINT)
    stop(ole)


@only_if(WINDOWS)
def test_com_outlasts_the_last_reference():
    ole = start()
    dictionary = cb.create("Scripting.Dictionary", ole.IDispatch)
    ole.CoUninitialize()
    assert dictionary.GetTypeInfoCount() == 1
    assert dictionary.Release() == 0


@only_if(WINDOWS)
def test_variants_and_arrays_are_script_values():
    automation = cb.load("oleaut32")
    assert automation.VarCat("é", 12) == "é12"
    assert automation.VarAdd(2, 0.5) == 2.5
    assert automation.VarNot(True) is False
    assert automation.SafeArrayCopy([1, "two", [3.5]]) == [1, "two", [3.5]]
    assert automation.SafeArrayCopy(automation.new("double[]", [1.5, 2.5])) == [1.5, 2.5]
    variant = automation.VARIANT("text")
    assert (variant.vt, variant.value) == (automation.VT_BSTR, "text")
    variant.value = 2**40
    assert variant.vt == automation.VT_I8
    with raises(cb.StatusError, "DISP_E_TYPEMISMATCH"):
        automation.VarSub("one", 1)


@only_if(WINDOWS)
def test_a_variant_holds_a_reference():
    ole = start()
    stream = ole.CreateStreamOnHGlobal(None, 1)
    variant = ole.VARIANT(stream)
    assert (stream.AddRef(), stream.Release()) == (3, 2)
    cb.free(variant)
    assert stream.Release() == 0
    stop(ole)


@only_if(WINDOWS)
def test_every_library_has_the_same_windows_types():
    kernel = cb.load("kernel32")
    vendor = cb.load(fixture("DllDeneme"))
    vendor.declare("#include <windows.h>\n#include <OaIdl.h>")
    now = vendor.SYSTEMTIME()
    kernel.GetSystemTime(now)
    assert now.wYear > 2000
    stamp = vendor.FILETIME()
    assert kernel.SystemTimeToFileTime(now, stamp) == 1
    assert cb.load("ole32")["CoCreateGuid"](vendor.GUID()) == 0
    assert cb.sizeof(vendor.DCB) == 28
    assert vendor.WM_USER == 1024


@only_if(WINDOWS)
def test_safecall_raises_and_gives_the_result():
    halve = cb.load(fixture("pascal")).func("int safecall Halve(int)")
    assert halve(8) == 4
    with raises(cb.StatusError, "Halve() failed", "E_UNEXPECTED"):
        halve(7)
