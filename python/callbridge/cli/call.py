"""`callbridge call`: one call from the shell."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]

import callbridge as cb
from callbridge._native import anatomy, evaluate, signature
from callbridge.cli import arguments
from callbridge.cli.options import Parser, load
from callbridge.cli.parser import Options
from callbridge.cli.results import as_json, plain, show
from callbridge.cli.streams import flush_c_streams, is_for_windows

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

DESCRIPTION = """\
Calls a function, then prints its result and what it wrote through pointers.

FUNCTION is a prototype; or a name or ordinal followed by a signature; or just a
name, if a header, debug info or the Win32 API describes it.

An ARGUMENT is read by its parameter's type:
  number          a C constant: 42, -1, 0x2a, 052, 1.5e3, "'a'", "O_RDWR|O_CREAT"
  text            the word as it is
  struct, array   JSON: '{"x": 1}', '[1, 2, 3]'
  any pointer     NULL
Words after -- are never options."""

EXAMPLES = """\
  callbridge call m "double cos(double)" 0
  callbridge call m "double frexp(double, out int *exp)" 8
  callbridge call ./DllDeneme.dll Topla "int stdcall(int,int)" 15855 98888
  callbridge call z crc32 0 hello 5 --header zlib.h
  callbridge call c getcwd 256 --out 1=256 --header unistd.h
  callbridge call ./libgame.so spawn '{"x": 1}' --json"""


class Parameter:
    def __init__(self, position: int, name: str, ty: cb.Type, direction: str) -> None:
        self.position, self.name, self.type, self.direction = position, name, ty, direction


def run(command: str, words: list[str]) -> int:
    parser = Parser(command, DESCRIPTION, EXAMPLES)
    parser.add_library()
    parser.add_argument("function", "FUNCTION")
    parser.add_argument("words", "ARGUMENT", count="*")
    parser.add_list(
        "--out",
        metavar="PARAM[=N]",
        help="for the pointer with this name or position, pass room for N elements in place of an argument",
    )
    parser.add_option("--fails-on", metavar="VALUE", help="on this result, report errno and exit with 1")
    parser.add_option("--json", help="print one JSON object")
    options = parser.read(words)

    # Python's own handler would wait until C returns.
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    library = load(options)
    outcome = call(library, options)
    flush_c_streams(library)
    if options.json:
        print(as_json(outcome, ensure_ascii=True))
        return 0
    if "result" in outcome:
        print(show(outcome["result"]))
    for name, value in outcome["out"].items():
        print(f"{name} = {show(value)}")
    return 0


def call(library: cb.Library, options: Options) -> dict[str, Any]:
    """Makes the call, and gives what `--json` prints."""
    function, words = bind(library, options)
    described = signature(function)
    if described is None:
        is_value = not words and (isinstance(function, cb.Data) or not callable(function))
        value = function if is_value else function(*(arguments.read_untyped(library, word) for word in words))
        return {"result": plain(value), "out": {}}

    result_type, declared, is_variadic = described
    parameters = [
        Parameter(position, name.lstrip("_") if name else f"arg{position}", ty, direction)
        for position, (name, ty, direction) in enumerate(declared, 1)
    ]
    rooms = dict(make_room(parameters, request) for request in options.out)
    given = [it for it in parameters if it.direction != "out" and it not in rooms]
    if len(words) < len(given) or (len(words) > len(given) and not is_variadic):
        prototype = str(function.__doc__).partition("\n")[0]
        wanted = f"{'at least ' * is_variadic}{len(given)} argument{'s' * (len(given) != 1)}"
        raise TypeError(f"{prototype} takes {wanted}, got {len(words)}")
    values = rooms | {it: read(library, function, it, word) for it, word in zip(given, words, strict=False)}
    rest = [arguments.read_untyped(library, word) for word in words[len(given) :]]
    before = {parameter: memory(value) for parameter, value in values.items()}

    cb.errno(0)
    returned = function(*(values[it] for it in parameters if it.direction != "out"), *rest)
    codes = {"errno": cb.errno()} | ({"last_error": cb.last_error()} if is_for_windows(library) else {})

    results = list(returned) if isinstance(returned, tuple) else [returned]
    outcome = {} if anatomy(result_type).kind == "void" else {"result": plain(results.pop(0))}
    out = {}
    for it in parameters:
        if it.direction != "in":
            out[it.name] = plain(results.pop(0))
        elif it in rooms or memory(values[it]) != before[it]:
            out[it.name] = plain(values[it])
    return outcome | {"out": out} | codes


def bind(library: cb.Library, options: Options) -> tuple[Callable[..., Any], list[str]]:
    """What FUNCTION names, and the words that are left for its arguments."""
    name, words = options.function, options.words
    choices: dict[str, Any] = {}
    if options.fails_on is not None:
        choices["fails_on"] = None if options.fails_on == "NULL" else evaluate(library, options.fails_on)
    if "(" in name:
        return library.func(name, **choices), words
    if words and is_signature(library, name, words):
        return library.func(int(name) if name.isdecimal() else name, words[0], **choices), words[1:]
    return library.func(name, **choices) if choices else library[name], words


def is_signature(library: cb.Library, name: str, words: list[str]) -> bool:
    """Whether the first word is the function's signature, and not text that ends in a bracket."""
    if not words[0].rstrip("; ").endswith(")"):
        return False
    try:
        described = signature(library[name])
    except cb.Error:
        return True
    if described is None:
        return False
    _, parameters, is_variadic = described
    return len(words) > len(parameters) and not is_variadic


def make_room(parameters: list[Parameter], request: str) -> tuple[Parameter, cb.Data]:
    """The parameter that `--out` names, and zeroed memory for it."""
    wanted, _, count = request.partition("=")
    targets = {it: ty for it in parameters if it.direction == "in" and (ty := anatomy(it.type).inner)}
    for parameter, target in targets.items():
        if wanted.lstrip("_") in (parameter.name, str(parameter.position)):
            if not count and anatomy(target).kind in ("void", "char", "byte", "wide"):
                raise ValueError(f"--out {wanted} needs a length, as in --out {wanted}=256")
            return parameter, arguments.new_array(target, int(count, 0)) if count else cb.new(target)
    raise ValueError(f"--out {wanted}: the pointers are {', '.join(it.name for it in targets) or 'none'}")


def read(library: cb.Library, function: Callable[..., Any], parameter: Parameter, word: str) -> Any:
    name, ty, direction = parameter.name, parameter.type, parameter.direction
    cell = anatomy(ty).inner if direction == "inout" else None
    try:
        return arguments.read(library, cell or ty, word)
    except (cb.Error, TypeError, ValueError, OverflowError, LookupError, AttributeError) as error:
        raise ValueError(
            f"{function.__name__}() argument {parameter.position} '{name}' ({ty}): {error}"
        ) from None


def memory(value: Any) -> bytes | None:
    """The bytes of an argument that was allocated for the call."""
    is_allocated = isinstance(value, cb.Data) and anatomy(cb.typeof(value)).kind != "pointer"
    return cb.bytes(value, cb.sizeof(value)) if is_allocated else None
