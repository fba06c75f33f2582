"""Writes random C++ classes whose methods have the signatures of generate.py's cases, and builds a library.

    interfaces.py [--cases N] [--seed S] STEM COMPILER [FLAG...]

STEM.json then lists families of classes, each of which derives from the one before. A case `c` is a virtual
method, and also an exported one, `c_own`. Both hand their arguments to the C function `c`. For a family whose
last class is `K`, the library also exports:

    K_make()        an object
    c_via(object)   calls its method with the listed arguments; 1 if that gives the listed result
    deletions()     how many objects were deleted since the last call
"""

from collections import Counter
from dataclasses import dataclass, field
from itertools import count, islice
from random import Random

from cases import Case
from compiler import Compiler
from generate import PRELUDE, read_options, spell, write, write_listing

HEAD = """\
#ifdef _WIN32
#define API __declspec(dllexport)
#else
#define API
#endif
extern "C" API unsigned wrong_arguments(void);
extern "C" API int deletions(void);
"""

SUPPORT = """\
#define _Bool bool
inline void *operator new(__SIZE_TYPE__, void *place) { return place; }
static int deleted;
int deletions() { int last = deleted; deleted = 0; return last; }
"""


class MethodCase(Case):
    """A case that keeps to what C and C++ have in common."""

    def unpassed_record(self) -> None:
        self.variadic = []


@dataclass
class Method:
    case: Case
    owner: str
    name: str
    convention: str
    qualifier: str
    tag: str = ""
    """An opaque struct. A last parameter points to it, to tell overloads apart."""

    def params(self) -> list[str]:
        return [ctype.declare(f"a{index}") for index, ctype in enumerate(self.case.params)]

    def args(self) -> str:
        return ", ".join(f"a{index}" for index in range(len(self.case.params)))

    def prototype(self, scope: str = "") -> str:
        params = ", ".join(self.params() + [f"{self.tag} *"] * bool(self.tag))
        return f"{spell(self.case.result)} {self.convention} {scope}{self.name}({params}){self.qualifier}"

    def exported(self, scope: str = "") -> str:
        return f"{spell(self.case.result)} {scope}{self.case.name}_own({', '.join(self.params())})"


@dataclass
class Family:
    """Classes that derive from each other: their header, their code, and their methods."""

    name: str
    random: Random
    header: list[str] = field(default_factory=list)
    code: list[str] = field(default_factory=list)
    methods: list[Method] = field(default_factory=list)
    last: str = ""
    has_destructor: bool = False

    def define(self, prototype: str, method: Method) -> None:
        check = f"if ((const void *)this != {self.name}_room) __builtin_trap();"
        self.code.append(f"{prototype} {{ {check} return {method.case.name}({method.args()}); }}")

    def derive(self, name: str, cases: list[MethodCase], conventions: list[str]) -> None:
        random, members = self.random, []
        own = [
            Method(
                case,
                name,
                f"{name}_{random.choice('abc')}",
                random.choice(conventions),
                random.choice(["", "", " const"]),
            )
            for case in cases
        ]
        uses = Counter(method.name for method in own)
        for method in own:
            method.tag = f"{method.case.name}_tag" if uses[method.name] > 1 else ""
            self.header += [*method.case.definitions, f"struct {method.case.name}_tag;"]
            members += [f"virtual {method.prototype()};", f"API {method.exported()};"]
            self.define(method.prototype(f"{name}::"), method)
            self.define(method.exported(f"{name}::"), method)
        for method in self.methods:
            if random.random() < 0.3:
                members.append(f"{random.choice(['virtual ', ''])}{method.prototype()};")
                self.define(method.prototype(f"{name}::"), method)
        if random.random() < 0.3:
            members += [f"virtual ~{name}();", "static void operator delete(void *);"]
            self.code += [f"{name}::~{name}() {{}}", f"void {name}::operator delete(void *) {{ deleted++; }}"]
            self.has_destructor = True
        members += [f"{random.choice(['char', 'int'])} {name}_data;"] * (random.random() < 0.5)
        random.shuffle(members)
        base = f" : public {self.last}" if self.last else ""
        self.header += [f"class {name}{base} {{ public:", *members, "};"]
        self.methods += own
        self.last = name

    def finish(self) -> None:
        make = f'extern "C" API {self.last} *{self.last}_make(void)'
        self.header.append(f"{make};")
        self.code.insert(0, f"alignas(16) static char {self.name}_room[sizeof({self.last})];")
        self.code.append(f"{make} {{ return new ({self.name}_room) {self.last}; }}")
        for method in self.methods:
            case, params = method.case.name, ", ".join(method.params())
            result, via = spell(method.case.result), f'extern "C" API int {case}_via({self.last} *object)'
            call = f"{case}_object->{method.name}({method.args()}{', 0' * bool(method.tag)})"
            self.header.append(f"{via};")
            self.code[:0] = [f'extern "C" {result} {case}({params});']
            self.code += [
                f"static {method.owner} *{case}_object;",
                f"static {result} {case}_relay({params}) {{ return {call}; }}",
                f'extern "C" int {case}_back({result} (*)({params}));',
                f"{via} {{ {case}_object = object; return {case}_back({case}_relay); }}",
            ]


def main() -> None:
    options = read_options(__doc__)
    compiler = Compiler(options.compiler)
    compiler.conventions, compiler.rare_reals = [""], []
    conventions = ["", "", "__attribute__((stdcall))"] if compiler.is_x86 and compiler.is_windows else [""]
    drawn = (MethodCase(compiler, options.seed, number) for number in count())
    # An empty struct has another size in C++.
    cases = list(islice((it for it in drawn if "{  }" not in "".join(it.definitions)), options.cases))
    random = Random(options.seed)
    c, cxx = [PRELUDE], [HEAD, SUPPORT]
    listing: list[dict[str, object]] = []
    while cases:
        family = Family(f"family{len(listing)}", random)
        for level in range(random.randint(1, 3)):
            size = random.randint(1, 4)
            family.derive(f"Class{len(listing)}_{level}", cases[:size], conventions)
            del cases[:size]
        family.finish()
        cxx += family.header + family.code
        facts = []
        for method in family.methods:
            lines, case = write(method.case)
            c += lines
            signature = f"{spell(method.case.result)}({', '.join([f'{method.owner} *', *method.params()])})"
            facts.append(
                case
                | {"class": method.owner, "method": method.name, "tag": method.tag, "signature": signature}
            )
        declarations = "\n".join([HEAD, *family.header])
        listing.append(
            {
                "name": family.last,
                "declarations": declarations,
                "has_destructor": family.has_destructor,
                "cases": facts,
            }
        )
    sources = [options.stem.with_suffix(suffix) for suffix in (".c", ".cpp")]
    for source, lines in zip(sources, (c, cxx), strict=True):
        source.write_text("\n".join([*lines, ""]))
    write_listing(compiler.build(*sources), listing)


if __name__ == "__main__":
    main()
