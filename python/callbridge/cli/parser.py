"""Reads a command's words. argparse takes as long to import as Python does to start."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn


class Options:
    """What the words said, under the names that they were declared with."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...


class Option:
    """A flag, or with a `metavar` an option that takes a value."""

    def __init__(self, names: tuple[str, ...], metavar: str, help: str, read: Callable[[str], Any]) -> None:
        self.names, self.metavar, self.help, self.read = names, metavar, help, read
        self.key = names[-1].lstrip("-").replace("-", "_")


def is_option(word: str) -> bool:
    name = word.partition("=")[0]
    is_number = name[1:2] in "0123456789." or name[1:].lower() in ("inf", "infinity", "nan")
    return name.startswith("-") and not is_number and (" " not in name or name[1].isupper())


class Parser:
    """Takes options anywhere among the arguments, up to a `--`."""

    def __init__(self, command: str, description: str, examples: str) -> None:
        self.program, self.description, self.examples = f"callbridge {command}", description, examples
        self.arguments: list[tuple[str, str, str, str]] = []
        self.options = [Option(("-h", "--help"), "", "show this help", str)]
        self.values = Options()

    def add_argument(self, key: str, metavar: str, help: str = "", count: str = "") -> None:
        """Adds a positional argument. The last may have a `count`: `*` for any, `+` for at least one."""
        self.arguments.append((key, metavar, help, count))

    def add_option(
        self, *names: str, metavar: str = "", help: str, read: Callable[[str], Any] = str, default: Any = None
    ) -> None:
        """Adds a flag, or an option with a value. If the default is a list, it may be repeated."""
        self.options.append(Option(names, metavar, help, read))
        setattr(self.values, self.options[-1].key, default if metavar else False)

    def add_list(self, *names: str, metavar: str, help: str) -> None:
        self.add_option(*names, metavar=metavar, help=help, default=[])

    def read(self, words: list[str]) -> Options:
        positional: list[str] = []
        rest = iter(words)
        for word in rest:
            if word == "--":
                positional += rest
            elif is_option(word):
                self.take(word, lambda: next(rest, "--"))
            else:
                positional.append(word)
        for key, metavar, _, count in self.arguments:
            if not positional and count != "*":
                self.error(f"{metavar} is missing")
            setattr(self.values, key, positional if count else positional[0])
            positional = [] if count else positional[1:]
        if positional:
            self.error(f"one argument too many: {positional[0]}")
        return self.values

    def take(self, word: str, following: Callable[[], str]) -> None:
        """Notes an option, whose value is in the word itself or follows it."""
        is_long = word.startswith("--")
        name, is_joined, value = word.partition("=") if is_long else (word[:2], word[2:], word[2:])
        option = next((option for option in self.options if name in option.names), None)
        if option is None:
            self.error(f"there is no option {word}; after -- a word is never one")
        if option.key == "help":
            print(self.help())
            sys.exit(0)
        if not option.metavar:
            if is_joined:
                self.error(f"{name} takes no value")
            setattr(self.values, option.key, True)
            return
        if not is_joined and is_option(value := following()):
            self.error(f"{name} needs {option.metavar}")
        try:
            read = option.read(value if is_long or not is_joined else value.removeprefix("="))
        except ValueError:
            self.error(f"{name} needs {option.metavar}, not {value!r}")
        old = getattr(self.values, option.key)
        setattr(self.values, option.key, [*old, read] if isinstance(old, list) else read)

    def usage(self) -> str:
        forms = {"": "{}", "*": "[{} ...]", "+": "{} ..."}
        arguments = (forms[count].format(metavar) for _, metavar, _, count in self.arguments)
        return f"usage: {self.program} [OPTION ...] {' '.join(arguments)}"

    def help(self) -> str:
        import textwrap

        rows = [(metavar, help) for _, metavar, help, _ in self.arguments if help]
        rows += [(f"{', '.join(it.names)} {it.metavar}", it.help) for it in self.options]
        width = max(len(name) for name, _ in rows) + 4
        lines = (
            textwrap.fill(help, 79, initial_indent=f"  {name}".ljust(width), subsequent_indent=" " * width)
            for name, help in rows
        )
        return "\n\n".join([self.usage(), self.description, "\n".join(lines), f"examples:\n{self.examples}"])

    def error(self, message: str) -> NoReturn:
        print(f"{self.usage()}\n{self.program}: {message}", file=sys.stderr)
        sys.exit(2)


def one_of(*choices: str) -> Callable[[str], str]:
    return lambda word: choices[choices.index(word)]
