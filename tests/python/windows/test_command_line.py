"""The `callbridge` command with the built-in Win32 API."""

import json
import subprocess
import sys


def callbridge(*words, input=""):
    command = [sys.executable, "-m", "callbridge", *words]
    return subprocess.run(command, input=input, capture_output=True, encoding="utf-8", check=True).stdout


def test_call():
    assert callbridge("call", "kernel32", "MulDiv", "-6", "7", "2") == "-21\n"
    assert callbridge("call", "user32", "CharUpperW", "ağ") == "AĞ\nlpsz = AĞ\n"
    outcome = json.loads(callbridge("call", "kernel32", "GetSystemInfo", "--out", "1", "--json"))
    assert outcome["out"]["lpSystemInfo"]["dwPageSize"] == 4096
    outcome = json.loads(callbridge("call", "kernel32", "CloseHandle", "0x7770", "--json"))
    assert (outcome["result"], outcome["last_error"]) == (0, 6)


def test_repl():
    assert "(260, 21)" in callbridge("repl", "kernel32", input="MAX_PATH, MulDiv(6, 7, 2)\n")
