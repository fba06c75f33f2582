"""Calls that debug info or the built-in Win32 API describes."""

from support import BITS, FIXTURES, LINUX, WINDOWS, fixture, only_if, raises

import callbridge as cb


@only_if(LINUX or WINDOWS)  # macOS keeps debug info in another file
def test_a_library_built_with_g_is_callable_as_it_is():
    game = cb.load(fixture("game"))
    before = game.spawned
    monster = game.spawn({"x": 1})
    assert (monster.at.x, monster.at.y, monster.kind, monster.level) == (1, 0, game.ELF, 9)
    assert cb.string(monster.name) == "Ayla"
    assert game.spawned == before + 1
    assert game.distance(monster, game.point(4, 4)) == 7
    assert game.next_packet([1, 41]).value == 42
    assert game.wide_length("ğüş") == 3
    assert game.sum(3, 1, 2, 3) == 6
    assert game.gravity[1] == 1.62
    assert game.current_world().turn == 7
    assert game.turn_of(game.current_world()) == 7
    with raises(OverflowError, "double_it", "'n'"):
        game.double_it(2**40)


@only_if(LINUX or WINDOWS and BITS == 64)
def test_debug_info_describes_callbacks():
    assert cb.load(fixture("game")).apply(lambda n: n + 1, 41) == 42


@only_if(LINUX or WINDOWS)
def test_declarations_win_over_debug_info():
    game = cb.load(fixture("game"))
    game.declare("unsigned double_it(unsigned); typedef struct { short n; } point;")
    assert game.double_it(2**31 - 1) == 2**32 - 2
    assert cb.sizeof(game.point) == 2


@only_if(LINUX or WINDOWS)
def test_types_from_debug_info_serve_in_c_text():
    game = cb.load(fixture("game"))
    assert cb.sizeof(game.type("struct packet[ELF]")) == 25
    assert game.func("int level_of(const monster *, int)")({"level": 3}, 0) == 3


@only_if(WINDOWS)
def test_win32_fills_a_struct():
    kernel32 = cb.load("kernel32")
    info = kernel32.SYSTEM_INFO()
    kernel32.GetSystemInfo(info)
    assert info.dwPageSize == 4096
    assert info.dwNumberOfProcessors > 0
    assert (info.wProcessorArchitecture == kernel32.PROCESSOR_ARCHITECTURE_INTEL) == (BITS == 32)
    assert cb.load("user32").GetSystemMetrics(0) > -1


@only_if(WINDOWS)
def test_win32_lists_a_folder():
    k = cb.load("kernel32")
    found = k.WIN32_FIND_DATAW()
    assert k.FindFirstFileW(f"{FIXTURES}/none*", found) == k.INVALID_HANDLE_VALUE
    assert cb.last_error() == k.ERROR_FILE_NOT_FOUND
    search = k.FindFirstFileW(f"{FIXTURES}/DllDeneme.*", found)
    seen = {"DllDeneme.dll": False, "DllDeneme.h": False}
    seen[cb.string(found.cFileName)] = True
    while k.FindNextFile(search, found) != 0:
        seen[cb.string(found.cFileName)] = True
    assert cb.last_error() == k.ERROR_NO_MORE_FILES
    assert seen["DllDeneme.dll"] and seen["DllDeneme.h"]
    assert k.FindClose(search) != 0


@only_if(WINDOWS)
def test_win32_writes_a_file_and_reads_it_back():
    k = cb.load("kernel32")
    path = k.new("WCHAR[MAX_PATH]")
    assert k.GetTempFileNameW(FIXTURES, "cb", 0, path) != 0
    count = k.new("DWORD")
    file = k.CreateFileW(path, k.GENERIC_WRITE, 0, None, k.CREATE_ALWAYS, k.FILE_ATTRIBUTE_NORMAL, None)
    assert k.WriteFile(file, "merhaba", 7, count, None) != 0
    assert k.CloseHandle(file) != 0
    file = k.CreateFile(path, k.GENERIC_READ, 0, None, k.OPEN_EXISTING, k.FILE_FLAG_DELETE_ON_CLOSE, None)
    text = k.new("char[64]")
    assert k.ReadFile(file, text, 64, count, None) != 0
    assert k.CloseHandle(file) != 0
    assert (count.value, cb.string(text)) == (7, "merhaba")


@only_if(WINDOWS)
def test_win32_calls_back():
    k = cb.load("kernel32")
    seen = {"en-US": 0, "tr-TR": 0}

    def visit(name, flags, context):
        seen[cb.string(name)] = context
        return k.TRUE

    assert k.EnumSystemLocalesEx(visit, k.LOCALE_WINDOWS, 42, None) != 0
    assert (seen["en-US"], seen["tr-TR"]) == (42, 42)
