"""Runs the examples of one Markdown page, top to bottom, in the current folder: python run_page.py PAGE

Python blocks share their names, and are doctests if they have prompts. Lua blocks make one script, which runs
where the last of them stands. In a console block, what follows a `$ command` is its output, in which `...`
matches anything; a command with no output shown must succeed. `<!-- not run: reason -->` exempts a block,
and `<!-- saved as NAME -->` makes a file of it. Saved Lua is left for a command to run.
"""

import doctest
import re
import subprocess
import sys
from pathlib import Path

BLOCK = re.compile(
    r"(?m)^(?:<!-- (?:(?P<exempt>not run: .+)|saved as (?P<file>\S+)) -->\n)?"
    r"```(?P<language>\w*)\n(?P<text>(?:.*\n)*?)```$"
)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def blocks(page):
    """Yields each block's language, the number of lines above its text, and its text."""
    for block in BLOCK.finditer(page):
        if not block["exempt"] and not (block["file"] and block["language"] == "lua"):
            yield block["language"], page.count("\n", 0, block.start("text")), block["text"]


def run_python(path, line, text, names):
    if ">>>" not in text:
        exec(compile("\n" * line + text, path, "exec"), names)
        return
    test = doctest.DocTestParser().get_doctest(text, {}, path, path, line)
    test.globs = names
    if doctest.DocTestRunner(verbose=False, optionflags=FLAGS).run(test, clear_globs=False).failed:
        sys.exit(1)


def run_console(path, line, text):
    before, *sessions = re.split(r"^\$ ", text, flags=re.MULTILINE)
    if before:
        sys.exit(f"{path}:{line}: a console block starts with `$ `")
    for session in sessions:
        command, expected = re.split(r"(?<!\\)\n", session, maxsplit=1)
        done = subprocess.run(
            ["bash", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        if expected.strip():
            passed = doctest.OutputChecker().check_output(expected, done.stdout, FLAGS)
        else:
            passed = done.returncode == 0
        if not passed:
            sys.exit(
                f"{path}:{line}: $ {command}\nexpected:\n{expected}got ({done.returncode}):\n{done.stdout}"
            )


def run_lua(lua_blocks):
    script = ""
    for _, line, text in lua_blocks:
        script += "\n" * (line - script.count("\n")) + text  # errors give the page's line numbers
    subprocess.run(["lua5.4", "-"], input=script, text=True, check=True)


def run_page(path):
    page = Path(path).read_text("utf-8")
    for block in BLOCK.finditer(page):
        if block["file"]:
            Path(block["file"]).write_text(block["text"], "utf-8")
    found = list(blocks(page))
    lua_blocks = [block for block in found if block[0] == "lua"]
    names = {"__name__": "__main__"}
    for block in found:
        match block:
            case "python", line, text:
                run_python(path, line, text, names)
            case "console", line, text:
                run_console(path, line, text)
            case "lua", _, _ if block is lua_blocks[-1]:
                run_lua(lua_blocks)


if __name__ == "__main__":
    sys.path.insert(0, "")
    run_page(sys.argv[1])
