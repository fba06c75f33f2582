"""A helper's process, from a Linux script: its start, its streams, signals, forks and its end."""

import gc
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
from processes import eventually, helpers, switches
from support import BITS, FIXTURES, WINDOWS, fixture, hazards, only_if

import callbridge as cb

FOREIGN = WINDOWS or BITS == 32
SHELL = [sys.executable, "-m", "callbridge"]


def shell(*words, **options):
    return subprocess.run([*SHELL, *words], capture_output=True, text=True, timeout=120, **options)


def lone_helper():
    """A new library, and the number of its helper."""
    before = set(helpers())
    lib = hazards()
    (number,) = set(helpers()) - before
    return lib, number


def test_the_readmes_lines_need_no_change(tmp_path):
    shutil.copy(fixture("DllDeneme"), tmp_path / "DllDeneme.dll")
    call = 'func("Topla", "int stdcall(int,int)")(15855, 98888)'
    python = f'import callbridge as cb; dll = cb.load("./DllDeneme.dll"); print(dll.{call})'
    lua = f'local cb = require "callbridge" local dll = cb.load("./DllDeneme.dll") print(dll:{call})'
    words = ["call", "./DllDeneme.dll", "Topla", "int stdcall(int,int)", "15855", "98888"]
    for command in [sys.executable, "-c", python], ["lua5.4", "-e", lua], [*SHELL, *words]:
        assert (
            subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, timeout=120).stdout == b"114743\n"
        )


@only_if(FOREIGN)
def test_foreign_libraries_share_a_helper_unless_that_is_ruled_out():
    first, second = cb.load(fixture("hazards")), cb.load(fixture("hazards"))
    assert first.func("int bump(void)")() + 1 == second.func("int bump(void)")()
    with pytest.raises(cb.CrashError):
        first.func("void crash(void)")()
    assert cb.load(fixture("hazards")).func("int bump(void)")() == 1
    with pytest.raises(cb.LoadError, match="but this process is 64-bit"):
        cb.load(fixture("hazards"), isolated=False)


@only_if(FOREIGN)
def test_doctor_says_where_it_would_load():
    report = cb.diagnose(fixture("hazards"))
    assert (report["would_load"], report["helper"][:3]) == (True, "i68" if BITS == 32 else "x86")
    assert "It would load in a helper process for" in shell("doctor", fixture("hazards")).stdout
    lonely = shell("doctor", fixture("chain/top"), env=os.environ | {"CALLBRIDGE_HELPERS": FIXTURES})
    assert (lonely.returncode, "CALLBRIDGE_HELPERS" in lonely.stdout) == (1, True)


def test_a_missing_helper_or_wine_says_how_to_get_it(tmp_path, monkeypatch):
    if WINDOWS:
        monkeypatch.setenv("PATH", str(tmp_path))
        with pytest.raises(cb.LoadError, match=r"needs Wine.*install it"):
            hazards()
    monkeypatch.setenv("CALLBRIDGE_HELPERS", str(tmp_path))
    with pytest.raises(cb.LoadError, match=r"callbridge-helper-\w+-\w+.* is not in .*cargo build"):
        hazards()


def test_a_helper_that_does_not_start_is_a_load_error(tmp_path, monkeypatch):
    for name in os.listdir(os.environ["CALLBRIDGE_HELPERS"]):
        shutil.copy("/bin/false", tmp_path / name)
    monkeypatch.setenv("CALLBRIDGE_HELPERS", str(tmp_path))
    with pytest.raises(cb.LoadError, match="did not start"):
        hazards()


def test_what_c_prints_is_out_when_the_script_has_ended(start):
    script = start("lib = hazards(); lib.say('hello'); del lib; other = hazards(); other.say('there')")
    assert sorted(script.communicate(timeout=120)[0].split()) == ["hello", "there"]
    assert helpers(script.pid) == []


@pytest.mark.parametrize("work", ["time.sleep(600)", "lib.hang()"])
def test_it_does_not_outlive_a_killed_script_or_stay_for_its_child(start, work):
    script = start(f"""
        lib = hazards()
        if os.fork() == 0:
            os._exit(len(sys.stdin.read()))
        print("ready", flush=True)
        {work}
    """)
    assert (script.stdout.readline(), len(helpers(script.pid))) == ("ready\n", 1)
    script.kill()
    eventually(lambda: helpers(script.pid) == [])


def test_it_ends_with_the_last_thing_that_needs_it():
    lib, number = lone_helper()
    add = lib.add
    del lib
    gc.collect()
    assert add(1, 2) == 3
    del add
    eventually(lambda: number not in helpers())


def test_ctrl_c_ends_a_hung_call_and_spares_an_idle_helper(start):
    code = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        idle, busy = hazards(), hazards()
        try:
            busy.call_back(lambda _: print("ready", flush=True) or busy.hang(), 0)
        except KeyboardInterrupt:
            print(idle.add(1, 2), "closed" in repr(busy))
    """
    script = start(code, process_group=0)
    assert script.stdout.readline() == "ready\n"
    time.sleep(0.5)
    # A terminal signals the whole group.
    os.killpg(script.pid, signal.SIGINT)
    assert script.communicate(timeout=120)[0] == "3 True\n"


def test_a_signals_handler_may_call_during_a_call():
    lib, seen = hazards(), []
    before = signal.signal(signal.SIGALRM, lambda *_: seen.append(lib.add(1, 2)))
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    lib.doze(1000)
    signal.signal(signal.SIGALRM, before)
    assert (seen, lib.add(2, 2)) == ([3], 4)


def test_a_timeout_is_a_timeout_error_and_counts_each_call_apart():
    lib = cb.load(fixture("hazards"), header=Path(FIXTURES, "hazards.h"), isolated=True, timeout=2)
    cb.map(lib.doze, [100] * 25)
    with pytest.raises(TimeoutError) as caught:
        lib.call_on_threads(lambda _: 0, 1, 2**31 - 1)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), cb.CallError)


def test_an_idle_helper_does_not_run():
    lib, number = lone_helper()
    lib.call_on_threads(lambda i: i, 2, 10)

    def is_still():
        before = switches(number)
        time.sleep(0.5)
        return switches(number) == before

    eventually(is_still)


def test_it_works_on_one_core(start):
    code = """
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        lib = hazards()
        print(sum(lib.call_back(lambda x: x, i) for i in range(1000)))
    """
    assert start(code).communicate(timeout=120)[0] == "499500\n"


def test_it_holds_no_socket_to_the_outside_and_no_named_file():
    _lib, number = lone_helper()
    links = [os.readlink(entry) for entry in Path(f"/proc/{number}/fd").iterdir() if int(entry.name) > 2]
    internet = "".join(path.read_text() for path in Path("/proc/net").glob("[tu][cd]p*"))
    assert [link for link in links if link.startswith("socket:") and f" {link[8:-1]} " in internet] == []
    # Under Wine the descriptor is its server's, so look at what is mapped.
    assert "/memfd:callbridge-shared (deleted)" in Path(f"/proc/{number}/maps").read_text()


def test_each_thread_has_its_own_there_until_it_ends():
    (lib, number), counts = lone_helper(), []
    lib.add(1, 2)
    threads_before = len(os.listdir(f"/proc/{number}/task"))
    for _ in range(600):
        thread = threading.Thread(target=lambda: counts.append(lib.own_count() + lib.own_count()))
        thread.start()
        thread.join()
    for _ in range(60):
        assert lib.call_on_threads(lambda i: i, 10, 3) == 30
    assert counts == [3] * 600
    eventually(lambda: len(os.listdir(f"/proc/{number}/task")) <= threads_before)


def test_a_forked_child_leaves_the_helper_and_its_memory_alone(start):
    code = """
        lib = hazards()
        small, large = lib.new("int", 5), lib.new("char[]", b"x" * 5_000_000)
        if os.fork() == 0:
            small.value += 1
            del large
            try:
                lib.add(1, 2)
            except cb.LifetimeError as error:
                print(small.value, "forked" in str(error), hazards().add(1, 1))
            sys.exit()
        os.wait()
        print(small.value, large[4_000_000], lib.add(1, 2))
    """
    assert start(code).communicate(timeout=120)[0] == "6 True 2\n5 120 3\n"


def test_a_relative_path_follows_the_script(tmp_path, monkeypatch):
    lib = hazards()
    (tmp_path / "here.txt").touch()
    assert lib.can_open("here.txt") == 0
    monkeypatch.chdir(tmp_path)
    assert lib.can_open("here.txt") == 1


def test_numpy_sees_shared_memory_and_passes_it_with_no_copy():
    lib = hazards()
    frame = np.asarray(lib.new("unsigned char[]", 100_000_000))
    lib.fill(frame[-4:], 4, 9)
    lib.keep(frame[4:])
    frame[4] = 7
    assert (frame[-5:].tolist(), lib.read_kept()) == ([0, 9, 9, 9, 9], 7)
    with pytest.raises(ValueError, match=r"lib\.new"):
        cb.buffer(lib.allocate(8), 8)


def test_buffers_of_any_size_are_copied():
    lib = hazards()
    for size in [0, 1, 4095, 4096, 70_000, 3_000_000, 40_000_000, 5]:
        buffer = bytearray(size)
        lib.fill(buffer, size, 1)
        assert (buffer.count(1), lib.total(bytes(buffer), size)) == (size, size)


def test_shared_memory_is_used_again():
    lib = hazards()
    addresses = {cb.address(lib.new("char[]", 50_000_000 + i)) for i in range(200)}
    assert len(addresses) <= 2
    with pytest.raises(MemoryError):
        lib.new("char[]", 2**50)


def test_map_runs_there_over_arrays_of_either_process():
    lib = hazards()
    left, out = np.arange(-100_000, 100_000, dtype=np.int32), np.zeros(200_000, np.int32)
    cb.map(lib.add, left, lib.new("int[]", left), out=out)
    assert (out == 2 * left).all()
    assert list(cb.map(lib.func("int add(signed char, short)"), [-1, 1], -300)) == [-301, -299]


def bump_both(functions):
    return [function() for function in functions]


def test_a_pickle_keeps_what_shared_a_helper_together():
    first, apart = hazards(), hazards()
    second = cb.load(fixture("hazards"), isolated=first).func("int bump(void)")
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        assert pool.submit(bump_both, [first.bump, second, apart.bump]).result() == [1, 2, 1]
        with pytest.raises(cb.CrashError, match="0x123"):
            pool.submit(first.crash).result()
        assert pool.submit(bump_both, [second]).result() == [1]
    assert pickle.loads(pickle.dumps(first.new("tight", [1, 2]))).b == 2


def test_the_shell_survives_and_says_why():
    crashed = shell("call", fixture("hazards"), "void crash(void)", "--isolated")
    assert (crashed.returncode, "crash(): the helper process crashed" in crashed.stderr) == (1, True)
    late = shell("call", fixture("hazards"), "void hang(void)", "--timeout", "1.5")
    assert (late.returncode, "more than 1.5s" in late.stderr) == (1, True)
    assert (
        shell("call", fixture("hazards"), "int say(const char *)", "hi", "--isolated").stdout.split()[0]
        == "hi"
    )
    assert shell("call", fixture("hazards"), "void crash(void)", "--in-process", "--isolated").returncode == 2
    assert shell("call", fixture("hazards"), "void crash(void)", "--in-process").returncode == (
        1 if FOREIGN else -11
    )


def test_the_prompt_reloads_after_a_crash_and_keeps_the_session():
    lines = f"""
x = 5; lib.declare("typedef int mine;"); other = cb.load({fixture("DllDeneme")!r})
plus = lib.func("int add(int, int)")
rest = cb.new("const char *"); split("a b", rest); print("=", cb.string(rest.value), bump(), bump())
crash()
print("=", x, bump(), mine, plus(1, 2), other.func("int Add(int, int)")(2, 2))
print("=", call_back(cb.callback("int(int)", abs), -9))
cb.cast("int *", 0x123000)[0]
print("= still here")
"""
    done = shell("repl", fixture("hazards"), "--header", os.path.join(FIXTURES, "hazards.h"), input=lines)
    shown = [line.partition("= ")[2] for line in done.stdout.splitlines() if "= " in line]
    assert shown == ["b 1 2", "5 1 mine 3 4", "9", "still here"], done.stderr
    assert "CrashError: crash()" in done.stderr and "loaded again" in done.stderr


@only_if(WINDOWS)
def test_wines_own_dll_never_stands_in_for_a_file(tmp_path, monkeypatch):
    namesake = shutil.copy(fixture("DllDeneme"), tmp_path / "winusb.dll")
    with pytest.raises(cb.LoadError, match=r"its own winusb\.dll .* WINEDLLOVERRIDES=winusb=n"):
        cb.load(namesake, isolated=True)
    monkeypatch.setenv("WINEDLLOVERRIDES", f"{os.environ.get('WINEDLLOVERRIDES', '')};winusb=n")
    with cb.load(namesake, isolated=True) as own:
        assert own.func("Topla", "int stdcall(int,int)")(1, 2) == 3
