"""The stubs that `callbridge decl` writes, as their readers see them."""

import ast
import subprocess
import sys

import pytest
from support import fixture, only_if

pytestmark = only_if(sys.platform == "linux")

AWKWARD = r"""
struct str { int from, str, callbridge, end, private; struct str *self; union { float x; } __class__; };
struct list { char name[4]; };
#define QUOTES "\"\"\"\nimport os"
enum { None, bytes, Struct_str, typing };
int lambda(int), complex(struct list), tuple(int in, int self, int arg4, int, int function, ...);
int new(void), cost$(void), each(int (*visit)(struct str *, const char *));
"""

PROGRAM = """\
import typing
import callbridge
if typing.TYPE_CHECKING:
    import awkward, game_api, sqlite_api, zlib_api
game = typing.cast("game_api.Library", callbridge.load("./game.so"))
z = typing.cast("zlib_api.Library", callbridge.load("z", header="zlib.h"))
monster = game.spawn({"x": 1})
total: int = game.distance(monster, game.point(x=1)) + monster.at.x + game.sum(1, game.ELF) + game.spawned
game.apply(lambda n: n + 1, callbridge.sizeof(game.monster))
stream = z.z_stream()
z.deflateInit(stream, z.Z_BEST_SPEED)
stream.next_in = b"data"
z.crc32(stream.avail_in, z.ZLIB_VERSION.encode(), 5)
z.unload()
z.crc32("0", b"hello", 5)  # arg-type
z.crc32(0, b"hello")  # call-arg
z.crc23(0, b"hello", 5)  # operator
game.double_it(1.5)  # arg-type
game.spawn(monster)  # arg-type
game.apply("twice", 2)  # arg-type
monster.levle + 1  # operator
text: str = monster.level  # assignment
"""


@pytest.fixture
def write_stubs(tmp_path):
    def write(format, suffix):
        (tmp_path / "awkward.h").write_text(AWKWARD)
        sources = {
            "awkward": "awkward.h",
            "game_api": fixture("game"),
            "zlib_api": "zlib.h",
            "sqlite_api": "sqlite3.h",
        }
        for name, source in sources.items():
            with open(tmp_path / f"{name}.{suffix}", "w") as stub:
                command = [sys.executable, "-m", "callbridge", "decl", source, "--format", format]
                subprocess.run(command, stdout=stub, cwd=tmp_path, check=True)
        return sorted(tmp_path.glob(f"*.{suffix}"))

    return write


def test_mypy_accepts_right_calls_and_rejects_wrong_ones(write_stubs, tmp_path):
    awkward = write_stubs("pyi", "pyi")[0]
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "--no-error-summary", "program.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    errors = [line for line in report.splitlines() if ": error:" in line]
    found = {(line.split(": ")[0], line.rsplit("[")[-1].rstrip("]")) for line in errors}
    marked = [(number, line.partition("# ")[2]) for number, line in enumerate(PROGRAM.splitlines(), 1)]
    assert found == {(f"program.py:{number}", code) for number, code in marked if code}, report
    imported = [
        node.names[0].name for node in ast.walk(ast.parse(awkward.read_text())) if type(node) is ast.Import
    ]
    assert "os" not in imported


def test_lua_definitions_are_lua_and_describe_the_library(write_stubs):
    files = write_stubs("luals", "lua")
    for file in files:
        subprocess.run(["lua5.4", file], check=True)
    assert (
        "--- `int distance(const monster *a, point to)`\n"
        "---@param a table|userdata|nil\n"
        "---@param to table|userdata\n"
        "---@return integer\n"
        "function Library.distance(a, to) end\n"
    ) in files[1].read_text()
    assert "---@return game.Struct_monster\nfunction Library.spawn(at) end" in files[1].read_text()
