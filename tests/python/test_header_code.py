"""What only Python shows of the code in headers, and of finding them."""

import inspect
import json
import os
import pickle
import signal
import subprocess
import sys
import threading

import pytest
from support import FIXTURES, fixture

import callbridge as cb


@pytest.fixture
def lib():
    return cb.load(fixture("inline"), header=os.path.join(FIXTURES, "inline.h"))


def command(*words, **environment):
    arguments = [sys.executable, "-m", "callbridge", *words]
    return subprocess.run(
        arguments, env={**os.environ, **environment}, capture_output=True, text=True, timeout=60
    )


def test_help_and_keywords(lib):
    assert str(inspect.signature(lib.divide)) == "(a, b)"
    assert lib.divide(b=2, a=9) == 4
    assert lib.divide.__doc__.startswith("int divide(int a, int b)\n\nAn inline C function")
    assert "inline.h:12" in lib.divide.__doc__
    assert lib.RATIO.__doc__.startswith("#define RATIO(a, b) ((a) / (b))")
    assert lib.ONCE_INIT.__doc__.startswith("#define ONCE_INIT { 9 }\n\nAn initialiser")


def test_a_stub_has_inline_functions():
    stub = command("decl", os.path.join(FIXTURES, "inline.h"), "--format", "pyi").stdout
    assert "def divide(self, a: " in stub


def test_an_inline_function_can_be_pickled(lib):
    assert pickle.loads(pickle.dumps(lib.twice))(4) == 8


def test_buffers_have_bounds(lib):
    text = bytearray(b"abc")
    lib.put(text, 2, "x")
    assert text == b"abx"
    with pytest.raises(IndexError, match="offset 3 of a block of 3"):
        lib.put(text, 3, "x")
    with pytest.raises(IndexError, match="offset 2 of a block of 2"):
        lib.put(memoryview(text)[:2], 2, "x")


def test_other_threads_run_during_a_loop(lib):
    flag = lib.new("int")
    threading.Timer(0.05, setattr, (flag, "value", 1)).start()
    lib.spin(flag)
    assert flag.value == 1


@pytest.mark.parametrize("body", ["for (;;);", "again: goto again;", "if (n < 60) work(n + 1), work(n + 1);"])
def test_ctrl_c_stops_it(lib, body):
    lib.declare(f"static void work(int n) {{ {body} }}")
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    threading.Timer(0.05, signal.raise_signal, (signal.SIGINT,)).start()
    with pytest.raises(KeyboardInterrupt):
        lib.work(0)
    signal.signal(signal.SIGINT, usual)
    assert lib.twice(2) == 4


def test_atomics_hold_among_threads(lib):
    lib.declare("""
        #include <stdatomic.h>
        static void *count(void *total) {
            for (int i = 0; i < 50000; i++) atomic_fetch_add((int *)total, 1);
            return 0;
        }
    """)
    c, total = cb.load("c", header="pthread.h"), lib.new("int")
    threads = [c.new("pthread_t") for _ in range(3)]
    for thread in threads:
        assert c.pthread_create(thread, None, lib.count, total) == 0
    lib.count(total)
    for thread in threads:
        c.pthread_join(thread.value, None)
    assert total.value == 200000


def test_unloading_ends_it():
    lib = cb.load(fixture("unloadable"))
    lib.declare("static int one(void) { return 1; }\n#define TWO() 2")
    one, two = lib.one, lib.TWO
    assert (one(), two()) == (1, 2)
    lib.unload()
    for gone in one, two:
        with pytest.raises(cb.Error, match="unloaded"):
            gone()


def test_a_resolver_serves_the_code_too():
    c = cb.load("c", header="stdlib.h")
    lib = cb.load(fixture("inline"), resolver=lambda name: c.abs if name == "magnitude" else None)
    lib.declare("int magnitude(int); static int f(int x) { return magnitude(x); }\n#define F(x) (f(x) + 1)")
    assert (lib.F(-3), lib.f(-4)) == (4, 4)


def test_a_package_gives_the_library_and_its_headers(tmp_path, monkeypatch):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/libpacked.so").symlink_to(fixture("inline"))
    (tmp_path / "own/packed.h").write_text("static int level(void) { return LEVEL; }")
    (tmp_path / "packed.pc").write_text(
        "Cflags: -I${pcfiledir}/own -DLEVEL=3\nLibs: -L${pcfiledir}/own -lpacked"
    )
    with pytest.raises(cb.DeclarationError, match="cannot find the package 'packed'"):
        cb.load("c", package="packed")
    monkeypatch.setenv("PKG_CONFIG_PATH", str(tmp_path))
    lib = cb.load("packed", header="packed.h", package="packed")
    assert (lib.level(), pickle.loads(pickle.dumps(lib)).level()) == (3, 3)
    assert cb.load("packed", header="packed.h", package=["packed"], defines=["LEVEL=4"]).level() == 4
    assert command("call", "packed", "level", "--header", "packed.h", "--package", "packed").stdout == "3\n"
    assert "level" in command("decl", "packed.h", "--package", "packed", "--format", "pyi").stdout


def test_sdkroot_names_apples_headers(tmp_path):
    headers = tmp_path / "System/Library/Frameworks/Foo.framework/Headers"
    headers.mkdir(parents=True)
    (tmp_path / "usr/include").mkdir(parents=True)
    (tmp_path / "usr/include/MacTypes.h").write_text("typedef long Size;")
    (headers / "Foo.h").write_text("#include <MacTypes.h>\nSize FooSize(void);")
    words = "decl", "Foo/Foo.h", "--target", "aarch64-apple-darwin", "--format", "json"
    assert json.loads(command(*words, SDKROOT=str(tmp_path)).stdout)["functions"][0]["name"] == "FooSize"
    assert "cannot find the header" in command(*words, SDKROOT="").stderr
