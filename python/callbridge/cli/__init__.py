"""The `callbridge` command.

Importing `re`, `json` or `typing` takes longer than a call does, so each is imported only where it is used.
"""

import io
import os
import sys

import callbridge as cb

HELP = """\
usage: callbridge COMMAND ...

Call, inspect and explore native libraries.

commands:
  call     call a function, and print its results
  repl     open a Python prompt with a library's names in scope
  exports  list what a library offers
  imports  list what a library needs
  doctor   say whether a library would load, and if not, why
  decl     print the declarations in a header or in debug info

examples:
  callbridge call m "double cos(double)" 0
  callbridge repl z --header zlib.h
  callbridge doctor ./vendor.dll

`callbridge COMMAND --help` says more.
Exit status: 0 done, 1 the job failed, 2 wrong usage."""

MODULES = {
    "call": "call",
    "repl": "repl",
    "exports": "reports",
    "imports": "reports",
    "doctor": "reports",
    "decl": "decl",
}
FAILURES = (cb.Error, OSError, TypeError, ValueError, OverflowError, LookupError, AttributeError, MemoryError)


def main(words: list[str] | None = None) -> int:
    """Runs the command in `words`, by default the process's arguments, and gives its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        status = dispatch(sys.argv[1:] if words is None else words)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has seen enough, as `head` does. Python would flush again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except FAILURES as error:
        print(f"callbridge: {getattr(error, 'strerror', None) or error}", file=sys.stderr)
        return 1
    return status


def dispatch(words: list[str]) -> int:
    match words:
        case [command, *rest] if command in MODULES:
            status: int = __import__(f"{__name__}.{MODULES[command]}", fromlist=["run"]).run(command, rest)
            return status
        case ["help", command] if command in MODULES:
            return dispatch([command, "--help"])
        case ["-h" | "--help" | "help"]:
            print(HELP)
        case ["-V" | "--version"]:
            print(f"callbridge {cb.__version__}")
        case _:
            problem = f"callbridge: there is no command {words[0]!r}\n\n" if words else ""
            print(problem + HELP, file=sys.stderr)
            return 2
    return 0
