"""The options that several commands share."""

import callbridge as cb
from callbridge.cli import parser
from callbridge.cli.parser import Options


class Parser(parser.Parser):
    def read(self, words: list[str]) -> Options:
        options = super().read(words)
        if getattr(options, "in_process", False) and (options.isolated or options.timeout is not None):
            self.error("--in-process rules out --isolated and --timeout, which need a helper process")
        return options

    def add_preprocessor(self) -> None:
        self.add_list("--package", metavar="NAME", help="take folders and macros from pkg-config's package")
        self.add_list("-I", "--include-dir", metavar="DIR", help="search this folder for headers too")
        self.add_list("-D", "--define", metavar="NAME[=VALUE]", help="define a macro")

    def add_search_dirs(self) -> None:
        self.add_list("-L", "--search-dir", metavar="DIR", help="search this folder for libraries first")

    def add_library(self) -> None:
        """Adds what `load` reads."""
        self.add_argument("library", "LIBRARY", "a path, or a bare name such as m or kernel32")
        self.add_list("--header", metavar="HEADER", help="read declarations from this header")
        self.add_list("--declare", metavar="C", help="read these C declarations")
        self.add_preprocessor()
        self.add_search_dirs()
        self.add_option("--isolated", help="load it in a helper process, which may crash")
        self.add_option("--in-process", help="never use a helper process")
        self.add_option("--timeout", read=float, metavar="SECONDS", help="end a call that takes longer")


def load(options: Options) -> cb.Library:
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
