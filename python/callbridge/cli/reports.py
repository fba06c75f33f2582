"""`callbridge exports`, `imports` and `doctor`: reading a library without running it."""

from callbridge._native import report
from callbridge.cli.options import Parser

DESCRIPTIONS = {
    "exports": "Lists what a library, archive or .def file of any platform offers.",
    "imports": "Lists what a library or program of any platform needs, and from where.",
    "doctor": "Draws a library's dependencies and marks what would stop it loading; then the status is 1.",
}


def run(command: str, words: list[str]) -> int:
    examples = f"  callbridge {command} ./vendor.dll\n  callbridge {command} z --json"
    parser = Parser(command, DESCRIPTIONS[command], examples)
    parser.add_argument("file", "FILE", "a path, or a library's bare name")
    parser.add_option("--json", help="print JSON")
    if command == "doctor":
        parser.add_search_dirs()
    options = parser.read(words)
    text, is_well = report(command, options.file, options.json, getattr(options, "search_dir", []))
    print(text)
    return 0 if is_well else 1
