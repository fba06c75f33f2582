"""`callbridge repl`, through a terminal and through a pipe."""

import os
import re
import select
import subprocess
import sys

from support import LIBC, WINDOWS, fixture, only_if

REPL = [sys.executable, "-m", "callbridge", "repl"]


class Terminal:
    """The prompt for the game library, on a pseudo-terminal."""

    def __init__(self, home):
        self.screen, device = os.openpty()
        environment = os.environ | {"HOME": str(home), "TERM": "dumb", "PAGER": "cat"}
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], device)
        self.process = subprocess.Popen([*REPL, fixture("game")], env=environment, **streams)
        os.close(device)

    def type(self, keys, until=">>> $"):
        """Types, and gives what appears up to a pattern."""
        os.write(self.screen, keys.encode())
        shown = ""
        while not re.search(until, shown):
            assert select.select([self.screen], [], [], 60)[0], f"waiting for {until!r} after {shown!r}"
            shown += os.read(self.screen, 4096).decode().replace("\r", "")
        return shown

    def leave(self):
        os.write(self.screen, b"\x04")
        assert self.process.wait(60) == 0
        os.close(self.screen)


@only_if(not WINDOWS)
def test_complete_call_make_a_mistake_and_carry_on(tmp_path):
    terminal = Terminal(tmp_path)
    assert re.search(r"\d+ names from debug info of game\.so", terminal.type(""))
    terminal.type("doub\t", until="double_it")
    assert "\n42\n" in terminal.type("(21)\n")
    assert "TypeError: double_it" in terminal.type("double_it('x')\n")
    assert "did you mean 'spawn'" in terminal.type("spwan([1, 2])\n")
    terminal.type("m = lib.spawn_l\t", until="spawn_level")
    terminal.type("() and spawn([1, 2])\n")
    terminal.type("m.lev\t", until="level")
    assert "\n9\n" in terminal.type("\n")
    assert "monster spawn(point at)" in terminal.type("help(spawn)\n")
    terminal.type("double_it(ELF)\n")
    terminal.leave()

    later = Terminal(tmp_path)
    later.type("")
    # Ctrl-P gives the previous line. libedit draws the prompt again for it, so a prompt alone is not the end.
    assert "\n10\n" in later.type("\x10\n", until="\n>>> $")
    later.leave()


def test_c_names_are_known_inside_functions_and_variables_stay_live():
    lines = "print([double_it(n) for n in range(3)], spawned)\n_ = spawn([0, 0])\nprint(spawned, abs(-1.5))\n"
    done = subprocess.run([*REPL, fixture("game")], input=lines, capture_output=True, text=True, check=True)
    assert done.stdout.replace(">>> ", "").splitlines() == ["[0, 2, 4] 0", "1 1.5"]


def test_with_no_declarations_the_banner_says_what_to_do():
    done = subprocess.run([*REPL, fixture("DllDeneme")], input="", capture_output=True, text=True, check=True)
    assert "no declarations. Give a --header" in done.stderr


def test_what_c_prints_comes_in_order():
    lines = """\
puts = lib.func("int puts(const char *)")
puts("one") >= 0
_ = cb.errno(7), puts("two")
print("three", cb.errno() == 7)
"""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    done = subprocess.run(
        [*REPL, LIBC], input=lines, env=environment, capture_output=True, text=True, check=True
    )
    assert done.stdout.replace(">>> ", "").splitlines() == ["one", "True", "two", "three True"]
