"""Writes random records and signatures as C, and has a compiler build them into a library.

    generate.py [--cases N] [--seed S] STEM COMPILER [FLAG...]

STEM.json then lists the cases for core/tests/oracle/, with the library's name. For a case `c` it exports:

    c(...)               notes which arguments differ from the listed ones, and returns the listed result
    c_back(callback)     calls back with the listed arguments; 1 if it gets the listed result
    c_layout(index)      for each record its size, its alignment, and each named member's offset in bits
    wrong_arguments()    a bit for each argument that differed in the last call
"""

import argparse
import json
from pathlib import Path

from c_types import CType
from cases import Case, attribute
from compiler import Compiler

PRELUDE = """\
#include <stdarg.h>
#include <stddef.h>

#ifdef _WIN32
#define API __declspec(dllexport)
#else
#define API
#endif

#ifdef _MSC_VER /* There is no C runtime to link. */
int _fltused;
void *memcpy(void *to, const void *from, size_t size) {
    while (size--) ((volatile char *)to)[size] = ((const char *)from)[size];
    return to;
}
#endif

static unsigned wrong;

API unsigned wrong_arguments(void) {
    unsigned last = wrong;
    wrong = ~0u;
    return last;
}

/* A number, or else the lowest bit that is set in an object. */
struct fact { unsigned number; const void *object; };

static unsigned tell(struct fact fact) {
    const unsigned char *bytes = fact.object;
    while (bytes && !(bytes[fact.number / 8] >> fact.number % 8 & 1)) fact.number++;
    return fact.number;
}
"""


def prototype(case: Case, declarator: str) -> str:
    params = [ctype.declare(f"a{index}") for index, ctype in enumerate(case.params)]
    convention = attribute(case.convention).lstrip() + " " if case.convention else ""
    head = f"({convention}{declarator})" if "*" in declarator else convention + declarator
    return f"{spell(case.result)} {head}({', '.join(params + ['...'] * bool(case.variadic))})"


def spell(ctype: CType | None) -> str:
    return ctype.declare("") if ctype else "void"


def layout_function(case: Case) -> list[str]:
    lines, facts = [f"API unsigned {case.name}_layout(unsigned index) {{"], []
    for record in case.records:
        # Without AVX, GCC's _Alignof stops at 16 though it aligns wider vectors in full.
        holder = f"struct {{ char first; {record.declare('second')}; }}"
        facts += [f"{{sizeof({spell(record)})}}", f"{{offsetof({holder}, second)}}"]
        for member in record.named_members():
            if member.width is None:
                facts.append(f"{{8 * offsetof({spell(record)}, {member.name})}}")
            else:
                lines.append(f"    static const {record.declare(member.name)} = {{.{member.name} = -1}};")
                facts.append(f"{{0, &{member.name}}}")
    lines.append(f"    static const struct fact facts[] = {{{', '.join(facts)}}};")
    return [*lines, "    return tell(facts[index]);", "}"]


def write(case: Case) -> tuple[list[str], dict[str, object]]:
    """The case's C, and what the test needs to know of it."""
    types = case.params + case.variadic
    args = [ctype.draw(case.random) for ctype in types]
    result = case.result.draw(case.random) if case.result else None
    prototypes = [
        prototype(case, case.name),
        f"int {case.name}_back({prototype(case, '*callback')})",
        f"unsigned {case.name}_layout(unsigned index)",
    ]

    lines = [*case.definitions, f"API {prototypes[0]} {{"]
    if case.variadic:
        lines += ["    va_list list;", f"    va_start(list, a{len(case.params) - 1});"]
        for index, ctype in enumerate(case.variadic, len(case.params)):
            lines.append(f"    {ctype.declare(f'a{index}')} = va_arg(list, {spell(ctype)});")
        lines.append("    va_end(list);")
    lines.append("    wrong = 0;")
    lines += [
        f"    if (!({arg.test(f'a{index}')})) wrong |= 1u << {index};" for index, arg in enumerate(args)
    ]
    if result:
        lines += [f"    static {spell(case.result)} result = {result.initialiser()};", "    return result;"]

    lines += ["}", f"API {prototypes[1]} {{"]
    for index, (ctype, arg) in enumerate(zip(types, args, strict=True)):
        lines.append(f"    static {ctype.declare(f'a{index}')} = {arg.initialiser()};")
    call = f"callback({', '.join(f'a{index}' for index in range(len(args)))});"
    lines.append(f"    {spell(case.result)} result = {call}" if result else f"    {call}")
    lines += [f"    return {result.test('result') if result else 1};", "}", *layout_function(case)]

    return lines, {
        "name": case.name,
        "declarations": "\n".join(case.definitions + [f"{text};" for text in prototypes]),
        "records": [spell(record) for record in case.records],
        "facts": [2 + len(record.named_members()) for record in case.records],
        "args": [arg.data for arg in args],
        "variadic": [spell(ctype) for ctype in case.variadic],
        "result": result.data if result else None,
    }


def read_options(usage: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=usage, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("stem", type=Path)
    parser.add_argument("compiler", nargs=argparse.REMAINDER)
    return parser.parse_args()


def write_listing(library: Path, cases: list[dict[str, object]]) -> None:
    library.with_suffix(".json").write_text(json.dumps({"library": library.name, "cases": cases}))


def main() -> None:
    options = read_options(__doc__)
    compiler = Compiler(options.compiler)
    written = [write(Case(compiler, options.seed, number)) for number in range(options.cases)]
    source = options.stem.with_suffix(".c")
    source.write_text("\n".join([PRELUDE, *(line for lines, _ in written for line in lines), ""]))
    write_listing(compiler.build(source), [case for _, case in written])


if __name__ == "__main__":
    main()
