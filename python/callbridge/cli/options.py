"""The options that several commands share, and a parser for which `-1` is no option."""

import argparse
import re

import callbridge as cb

NEGATIVE_NUMBER = re.compile(r"-([\d.]|(?i:inf|infinity|nan)$)")
# No argument of a process can hold a NUL, so one in front safely marks a word as no option.
MARK = "\0"


class Parser(argparse.ArgumentParser):
    """Takes options anywhere among the arguments, up to a `--`."""

    def __init__(self, command: str, description: str, examples: str) -> None:
        super().__init__(
            prog=f"callbridge {command}",
            description=description,
            epilog=f"examples:\n{examples}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        self.register("type", None, lambda word: word.removeprefix(MARK))

    def read(self, words: list[str]) -> argparse.Namespace:
        end = words.index("--") if "--" in words else len(words)
        marked = [MARK + word if NEGATIVE_NUMBER.match(word) else word for word in words[:end]]
        options = self.parse_intermixed_args(marked + [MARK + word for word in words[end + 1 :]])
        if getattr(options, "in_process", False) and (options.isolated or options.timeout is not None):
            self.error("--in-process rules out --isolated and --timeout, which need a helper process")
        return options

    def add_list(self, *names: str, metavar: str, help: str) -> None:
        """Adds an option that may be repeated."""
        self.add_argument(*names, action="append", default=[], metavar=metavar, help=help)

    def add_preprocessor(self) -> None:
        self.add_list("--package", metavar="NAME", help="take folders and macros from pkg-config's package")
        self.add_list("-I", "--include-dir", metavar="DIR", help="search this folder for headers too")
        self.add_list("-D", "--define", metavar="NAME[=VALUE]", help="define a macro")

    def add_search_dirs(self) -> None:
        self.add_list("-L", "--search-dir", metavar="DIR", help="search this folder for libraries first")

    def add_library(self) -> None:
        """Adds what `load` reads."""
        self.add_argument("library", metavar="LIBRARY", help="a path, or a bare name such as m or kernel32")
        self.add_list("--header", metavar="HEADER", help="read declarations from this header")
        self.add_list("--declare", metavar="C", help="read these C declarations")
        self.add_preprocessor()
        self.add_search_dirs()
        self.add_argument(
            "--isolated", action="store_true", help="load it in a helper process, which may crash"
        )
        self.add_argument("--in-process", action="store_true", help="never use a helper process")
        self.add_argument("--timeout", type=seconds, metavar="SECONDS", help="end a call that takes longer")


def seconds(word: str) -> float:
    return float(word.removeprefix(MARK))


def load(options: argparse.Namespace) -> cb.Library:
    library = cb.load(
        options.library,
        header=options.header,
        include_dirs=options.include_dir,
        defines=options.define,
        package=options.package,
        search_dirs=options.search_dir,
        isolated=False if options.in_process else options.isolated or None,
        timeout=options.timeout,
    )
    for text in options.declare:
        library.declare(text)
    return library
