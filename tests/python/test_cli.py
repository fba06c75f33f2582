"""The `callbridge` command, run as users run it."""

import json
import os
import subprocess
import sys

import pytest
from support import FIXTURES, LIBC, LIBM, WINDOWS, fixture, only_if

import callbridge as cb
from callbridge.cli import main

GAME = fixture("game")
VENDOR = fixture("DllDeneme")
HEADER = os.path.join(FIXTURES, "DllDeneme.h")


@pytest.fixture
def run(capfd, monkeypatch):
    """Runs the command in this process, and gives its status, output and errors."""
    monkeypatch.setattr("signal.signal", lambda *_: None)  # pytest keeps its Ctrl-C

    def run(*words):
        try:
            status = main(list(words))
        except SystemExit as exit:
            status = exit.code
        return status, *(text.replace("\r\n", "\n") for text in capfd.readouterr())

    return run


@pytest.mark.parametrize(
    ("words", "output"),
    [
        ([LIBM, "double cos(double)", "0"], "1.0"),
        ([VENDOR, "Topla", "int stdcall(int,int)", "15855", "98888"], "114743"),
        ([VENDOR, "Topla", "-1", "-0x10", "--header", HEADER], "-17"),
        ([VENDOR, "--header", HEADER, "Topla", "010", "'a'"], "105"),
        ([VENDOR, "Topla", "A|2", "0b100", "--header", HEADER, "-D", "A"], "7"),
        ([VENDOR, "Add", "-0x80000000", "0", "--declare", "int Add(int, int);"], "-2147483648"),
        ([LIBM, "double fabs(double)", "-1.5e3"], "1500.0"),
        ([LIBM, "double fabs(double)", "-inf"], "inf"),
        ([LIBM, "double frexp(double, out int *exp)", "8"], "0.5\nexp = 4"),
        ([LIBM, "double frexp(double, int *exp)", "8", "--out", "exp"], "0.5\nexp = 4"),
        ([LIBM, "double frexp(double, int *)", "8", "0"], "0.5\narg2 = 4"),
        ([LIBC, "size_t strlen(const char *)", "12 (ğ)"], "7"),
        ([LIBC, "size_t strlen(const char *)", "--", "--json"], "6"),
        ([LIBC, "size_t strlen(const char *)", ""], "0"),
        ([LIBC, "char *strchr(const char *, int)", "a=[1]", "'='"], "=[1]"),
        ([LIBC, "char *strchr(const char *, int)", "a", "'='"], "NULL"),
        ([LIBC, "wchar_t *wcschr(const wchar_t *, wchar_t)", "ağaç", "0x11f"], "ğaç"),
        ([LIBC, "long strtol(const char *, char **, int)", "77", "NULL", "8"], "63"),
        ([LIBC, "long strtol(const char *, out char **end, int)", "12kg", "10"], "12\nend = kg"),
        ([LIBC, "int memcmp(const void *, const void *, size_t)", "12", "[49, 50]", "2"], "0"),
        ([LIBC, "void memset(int *items, int, size_t)", "[7, 7]", "0", "4"], "items = [0, 7]"),
        ([LIBC, "void memset(char *text, int, size_t)", "hello", "'-'", "2"], "text = --llo"),
        (
            [
                LIBC,
                "int sprintf(char *to, const char *, ...)",
                "%s %s %d %g %s",
                "2024-01-31",
                '"7"',
                "-3",
                "2",
            ]
            + ["HELLO", "--out", "1=64"],
            "23\nto = 2024-01-31 7 -3 2 HELLO",
        ),
        (
            [GAME, "spawn", '{"x": 1}'],
            '{"at": {"x": 1, "y": 0}, "kind": 5, "level": 9, "asleep": 0, "name": "Ayla", "leader": null}',
        ),
        ([GAME, "distance", '{"at": [1, 1]}', "[4, 5]"], "7"),
        ([GAME, "double_it", "ELF"], "10"),
        ([GAME, "wide_length", "f(x)"], "4"),
        ([GAME, "double_it", "short(int)", "0x8001"], "2"),
        ([GAME, "gravity"], "[9.81, 1.62]"),
        ([GAME, "TWICE", "21", "--declare", "#define TWICE(n) double_it(n)"], "42"),
    ],
)
def test_call(run, words, output):
    assert run("call", *words) == (0, output + "\n", "")


def test_call_as_json(run):
    status, output, _ = run("call", LIBM, "double frexp(double, out int *exp)", "8", "--json")
    assert status == 0
    assert json.loads(output).items() >= {"result": 0.5, "out": {"exp": 4}, "errno": 0}.items()
    assert json.loads(run("call", GAME, "current_world", "--json")[1])["result"]["turn"] == 7
    assert json.loads(run("call", LIBM, "double fabs(double)", "nan", "--json")[1])["result"] == "nan"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["call", "no-such-library", "int f(void)"], "no-such-library"),
        (["call", VENDOR, "Topla", "1", "2"], "its type is not known"),
        (["call", VENDOR, "int Topal(int, int)", "1", "2"], "Topla"),
        (["call", VENDOR, "int Topla(int,, int)"], "^"),
        (["call", GAME, "double_it"], "double_it(int n) takes 1 argument, got 0"),
        (["call", GAME, "double_it", "seven"], "argument 1 'n' (int)"),
        (["call", GAME, "double_it", "1.5"], "'n'"),
        (["call", GAME, "double_it", "0x100000000"], "4294967296"),
        (["call", GAME, "spawn", "{x: 1}"], "expected JSON"),
        (["call", GAME, "spawn", '{"z": 1}'], "'z'"),
        (["call", GAME, "distance", "--out", "to"], "the pointers are a"),
        (["call", GAME, "wide_length", "--out", "text"], "needs a length"),
        (
            ["call", LIBC, "int remove(const char *)", "no-such-file", "--fails-on", "-1"],
            "callbridge: remove() failed: No such file",
        ),
        (["exports", HEADER], "DllDeneme.h"),
        (["decl", "no-such-header.h"], "no-such-header.h"),
        (["decl", HEADER, "--target", "vax"], "unknown target"),
        (["decl", VENDOR], "build it with -g"),
    ],
)
def test_a_failed_job_says_why_and_exits_with_1(run, words, message):
    status, output, errors = run(*words)
    assert (status, output) == (1, "")
    assert errors.startswith("callbridge: ")
    assert message in errors


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["cal"],
        ["call"],
        ["call", "m"],
        ["call", "m", "f", "--jsn"],
        ["exports"],
        ["decl", "a.h", "--format=x"],
    ],
)
def test_wrong_usage_exits_with_2(run, words):
    status, output, errors = run(*words)
    assert (status, output) == (2, "")
    assert "usage: callbridge" in errors


@pytest.mark.parametrize("command", ["", "call", "repl", "exports", "imports", "doctor", "decl"])
def test_help_has_examples(run, command):
    status, output, _ = run(*command.split(), "--help")
    assert status == 0
    assert f"examples:\n  callbridge {command}" in output


def test_reports(run, tmp_path):
    assert "Topla" in run("exports", VENDOR)[1]
    assert json.loads(run("exports", VENDOR, "--json")[1]) == cb.exports(VENDOR)
    assert "wcslen" in run("imports", GAME)[1]
    assert json.loads(run("imports", "--json", GAME)[1]) == cb.imports(GAME)
    assert run("doctor", VENDOR)[0] == 0
    cut = tmp_path / os.path.basename(VENDOR)
    with open(VENDOR, "rb") as whole:
        cut.write_bytes(whole.read(2000))
    status, output, _ = run("doctor", str(cut))
    assert status == 1
    assert "truncated" in output
    assert json.loads(run("doctor", str(cut), "--json")[1])["would_load"] is False


def test_decl_of_a_header_follows_the_target(run):
    assert "__stdcall Topla(" in run("decl", HEADER, "--target", "i686-windows-msvc")[1]
    described = json.loads(run("decl", HEADER, "--format", "json", "--target", "aarch64-linux-gnu")[1])
    assert described["target"] == "aarch64-linux-gnu"
    assert "Topla" in [function["name"] for function in described["functions"]]


@pytest.mark.parametrize(("format", "start"), [("c", "/* "), ("pyi", "# "), ("luals", "-- ")])
def test_decl_says_what_it_leaves_out(run, tmp_path, format, start):
    header = tmp_path / "odd.h"
    header.write_text("#define API extern\nint fine(void);\nint odd(unknown x);\nstatic int own(void);")
    status, output, errors = run("decl", str(header), "--format", format)
    assert (status, errors) == (0, "callbridge: 2 declarations were left out; the comments say why\n")
    odd, own = (line for line in output.splitlines() if line.startswith(start + "left out: "))
    assert "odd.h:3: unknown type 'unknown'" in odd
    assert "'own' is static" in own
    assert run("decl", HEADER, "--format", format)[2] == ""


def test_decl_of_debug_info_can_be_declared_again(run):
    game = cb.load(GAME)
    game.declare(run("decl", GAME)[1])
    assert game.spawn({"y": 2}).at.y == 2
    # Two source files give `state` different members, and each function keeps its own.
    assert game.count_of(game.new("state", {"count": 3})) == 3
    assert game.share_of.__doc__.startswith("float share_of(struct anonymous_")
    assert "debug info" not in game.spawn.__doc__


@only_if(not WINDOWS)
def test_as_a_process_bytes_pass_unchanged_and_c_prints_first():
    words = [sys.executable, "-m", "callbridge", "call", LIBC, "int puts(const char *)", b"caf\xe9"]
    assert subprocess.run(words, capture_output=True, check=True).stdout == b"caf\xe9\n5\n"
    words[-2] = "char *strdup(const char *)"
    assert subprocess.run(words, capture_output=True, check=True).stdout == b"caf\xe9\n"
