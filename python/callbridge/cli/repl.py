"""`callbridge repl`: Python's own console, with a library's names in scope."""

import builtins
import code
import contextlib
import rlcompleter
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import Any

import callbridge as cb
from callbridge._native import source_descriptions
from callbridge.cli.options import Parser, load
from callbridge.cli.parser import Options
from callbridge.cli.session import Session
from callbridge.cli.streams import flush_c_streams

DESCRIPTION = """\
Opens a Python prompt at which the library's functions, types and constants are
names. `lib` is the library and `cb` is callbridge. Python's built-in names come
first, so C's abs is lib.abs.

The library lives in a helper process, which is started again if C crashes it.
cb.load, cb.new and cb.callback use that helper too."""

EXAMPLES = """\
  callbridge repl z --header zlib.h
  callbridge repl ./libgame.so
  callbridge repl user32"""

HISTORY_LINES = 1000


class Names(dict[str, Any]):
    """The console's globals. A C name is bound when it is used, since a header has thousands."""

    def __init__(self, session: Session) -> None:
        super().__init__(__name__="__main__", cb=cb, lib=session.library)
        self.session = session

    def __missing__(self, name: str) -> Any:
        if hasattr(builtins, name) or name.endswith("__"):
            raise KeyError(name)
        try:
            return self.session.library[name]
        except cb.SymbolError as error:
            raise NameError(error) from None


class Completer(rlcompleter.Completer):
    """Completes C names from their list, without binding each one."""

    def __init__(self, names: Names) -> None:
        super().__init__(names)
        self.session = names.session

    def global_matches(self, text: str) -> list[str]:
        return super().global_matches(text) + [name for name in self.session.library if name.startswith(text)]

    def attr_matches(self, text: str) -> list[str]:
        if text.rpartition(".")[0] != "lib":
            return super().attr_matches(text)
        return [path for name in dir(self.session.library) if (path := f"lib.{name}").startswith(text)]


class Console(code.InteractiveConsole):
    def __init__(self, names: Names) -> None:
        super().__init__(names)
        self.names, self.session = names, names.session

    def runcode(self, code: CodeType) -> None:
        super().runcode(code)
        try:
            flush_c_streams(self.session.library)
        except cb.CallError as error:
            self.write(f"{type(error).__name__}: {error}\n")
        try:
            if self.session.revive(self.names):
                self.write(
                    "The library was loaded again, in a new helper process. Its old pointers are closed.\n"
                )
        except cb.Error as error:
            self.write(f"The library cannot be loaded again: {error}\n")

    def showtraceback(self) -> None:
        """Leaves out the frames of a failed look-up, which are not the user's."""
        error = sys.exception()
        with contextlib.suppress(cb.CallError):
            flush_c_streams(self.session.library)
        if isinstance(error, NameError | cb.DeclarationError):
            self.write(f"{type(error).__name__}: {error}\n")
        else:
            super().showtraceback()

    def display(self, value: object) -> None:
        """Shows a statement's value, after what C printed on the way to it."""
        flush_c_streams(self.session.library)
        sys.__displayhook__(value)


def run(command: str, words: list[str]) -> int:
    parser = Parser(command, DESCRIPTION, EXAMPLES)
    parser.add_library()
    options = parser.read(words)
    options.isolated = not options.in_process
    session = Session(load(options), options.timeout)
    session.take_over()
    console = Console(Names(session))
    sys.displayhook = console.display
    with line_editing(console.names):
        console.interact(banner(session.library, options), exitmsg="")
    return 0


def banner(library: cb.Library, options: Options) -> str:
    origins = [*options.header, *["--declare"] * bool(options.declare), *source_descriptions(library)]
    if not origins:
        return (
            f"{options.library}: no declarations. Give a --header, or bind one of cb.exports(lib) with\n"
            'lib.func("double cos(double)"). exit() leaves.'
        )
    return (
        f"{options.library}: {len(list(library))} names from {', '.join(origins)}.\n"
        "Tab completes a name, and help(name) shows its prototype. exit() leaves."
    )


@contextlib.contextmanager
def line_editing(names: Names) -> Iterator[None]:
    """Turns on completion and history, at a terminal and where Python has readline."""
    readline: Any = sys.modules.get("readline")  # rlcompleter has imported it if it exists
    if readline is None or not sys.stdin.isatty():
        yield
        return
    readline.set_completer(Completer(names).complete)
    readline.parse_and_bind(
        "bind ^I rl_complete" if "libedit" in (readline.__doc__ or "") else "tab: complete"
    )
    readline.set_history_length(HISTORY_LINES)
    history = Path.home() / ".callbridge_history"
    with contextlib.suppress(OSError):
        readline.read_history_file(history)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            history.touch(mode=0o600)
            readline.write_history_file(history)
