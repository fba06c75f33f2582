"""`callbridge decl`: declarations for other tools."""

import re
import sys

from callbridge._native import declarations
from callbridge.cli.options import Parser
from callbridge.cli.parser import one_of

FORMATS = "c", "json", "pyi", "luals"

DESCRIPTION = """\
Prints the declarations in headers, or in the debug info of a library.

formats:
  c      C that cffi and LuaJIT accept
  json   every function, record, offset and constant
  pyi    a stub for mypy and Python editors
  luals  definitions for the Lua language server"""

EXAMPLES = """\
  callbridge decl zlib.h
  callbridge decl vendor.h --format json --target i686-windows-msvc
  callbridge decl ./libgame.so --format pyi > game.pyi"""


def run(command: str, words: list[str]) -> int:
    parser = Parser(command, DESCRIPTION, EXAMPLES)
    parser.add_argument("files", "FILE", "a header, or a library built with -g", count="+")
    parser.add_option(
        "--format", metavar="|".join(FORMATS), read=one_of(*FORMATS), default="c", help="default: c"
    )
    parser.add_option("--target", metavar="TRIPLE", help="read headers for this platform")
    parser.add_preprocessor()
    options = parser.read(words)
    text = declarations(
        options.files, options.format, options.target, options.include_dir, options.define, options.package
    )
    print(text, end="")
    if count := len(re.findall(r"^(?:/\*|#|--) left out: ", text, re.MULTILINE)):
        declarations_were = "declaration was" if count == 1 else "declarations were"
        print(f"callbridge: {count} {declarations_were} left out; the comments say why", file=sys.stderr)
    return 0
