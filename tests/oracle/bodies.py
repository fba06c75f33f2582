"""Writes random C functions and macros as a header, and builds a library of them with the target's compiler.

    bodies.py --cases N --seed S OUT COMPILER...

OUT.h defines each `case_N`, as a static function or as a macro, and declares `built_N`, which the library
exports and which runs it. Nothing in a case is undefined, given that signed overflow wraps.
"""

import argparse
import random
import subprocess
from collections.abc import Callable
from pathlib import Path

INTEGERS = ["_Bool", "char", "signed char", "unsigned char", "short", "unsigned short", "int", "unsigned"]
INTEGERS += ["long", "unsigned long", "long long", "unsigned long long", "enum mode"]
PARAMETERS = [*INTEGERS, "float", "double"]
FLOATS = ["float", "double", "long double"]
LITERALS = [
    "0",
    "1",
    "2",
    "7",
    "-1",
    "255",
    "0x7fff",
    "0x80000000",
    "4294967295u",
    "-2147483647",
    "'a'",
    "'\\xff'",
]
LITERALS += ["1ull << 63", "0x123456789abcdefll", "65536L", "BUSY", "sizeof(long)"]
FLOAT_LITERALS = ["0.0", "-0.5f", "0.1", "0.1f", "0.1L", "3e10", "1e-3f", "16777217", "0x1.8p3"]
FIELDS = ["small", "bits", "ubits", "flag", "word", "big", "inner.a", "inner.b", "low", "high"]

PRELUDE = """\
#include <stdarg.h>
#include <stddef.h>
#ifdef __x86_64__
#include <emmintrin.h>
#endif
#ifdef __SIZEOF_INT128__
typedef __int128 wide;
#else
typedef long long wide;
#endif
typedef unsigned long long hash;
typedef int lanes __attribute__((vector_size(16)));
enum mode { IDLE, BUSY = 5, FAILED = -3 };
struct pair { short a; unsigned char b; };
struct record {
    signed char small; int bits : 5; unsigned ubits : 11; _Bool flag : 1; unsigned word; long long big;
    struct pair inner; union { unsigned both; struct { unsigned short low, high; }; };
    int items[4]; double real;
};
static const int table[] = { 3, -1, [4] = 400, 5, [6 ... 7] = 1 << 20 };
static const struct { const char *name; struct pair pair; } named[] =
    { "one", 1, 2, { "three", { .b = 4 } } };
static inline long long whole(long double x) { return x > -1e15 && x < 1e15 ? x : 7; }
static inline hash mix(hash h, hash x) { return (h ^ x) * 1099511628211ull + (h >> 29); }
static inline hash mix_real(hash h, double x) {
    union { double d; hash h; } u = { x };
    return x != x ? h : mix(h, u.h);
}
static inline struct pair swapped(struct pair p, int n) { p.a += n; return (struct pair){ p.b, p.a }; }
static inline void bump(int *p, int n) { *p += n; }
static inline int depth(unsigned n) { return n ? depth(n >> 1) + 1 : 0; }
static inline hash gather(int count, ...) {
    va_list list; hash h = 0;
    va_start(list, count);
    while (count--) {
        h = mix(h, va_arg(list, int)); h = mix_real(h, va_arg(list, double)); h ^= va_arg(list, long long);
    }
    va_end(list);
    return h;
}
"""


def intrinsics() -> list[str]:
    """A use of each SSE intrinsic. `f` and `g` are floats, `d` and `e` doubles, and `i` and `j` integers."""

    def each(operations: str, suffixes: str, arguments: str) -> list[str]:
        return [
            f"_mm_{name}_{suffix}({arguments})" for name in operations.split() for suffix in suffixes.split()
        ]

    arithmetic, logic = "add sub mul div min max cmpeq cmpneq cmplt cmple cmpgt cmpge", "and andnot or xor"
    uses = (
        each(arithmetic, "ps ss", "f, g") + each(arithmetic, "pd sd", "d, e") + each(logic, "si128", "i, j")
    )
    uses += each(f"{logic} unpacklo unpackhi movehl movelh", "ps", "f, g") + each(
        f"{logic} unpackhi", "pd", "d, e"
    )
    uses += each("add sub unpacklo unpackhi", "epi8 epi16 epi32 epi64", "i, j") + each("mul", "epu32", "i, j")
    uses += each("cmpeq cmplt cmpgt", "epi8 epi16 epi32", "i, j") + each(
        "adds subs", "epi8 epu8 epi16 epu16", "i, j"
    )
    uses += (
        each("min max", "epu8 epi16", "i, j")
        + each("mullo mulhi", "epi16", "i, j")
        + each("avg", "epu8 epu16", "i, j")
    )
    uses += each("slli srli", "epi16 epi32 epi64 si128", "i, 5") + each("srai", "epi16 epi32", "i, 19")
    uses += each("shuffle", "ps", "f, g, _MM_SHUFFLE(0, 3, 1, 2)") + each("shuffle", "epi32", "i, 0x4e")
    uses += each("shuffle", "pd", "d, e, 1") + each("sqrt", "ps ss", "f * f") + each("sqrt", "sd", "d, e * e")
    uses += (
        each("set setr", "ps epi32", "f[1], 2, 3, g[0]")
        + each("set1", "ps pd epi8 epi64x", "9")
        + each("set", "ss ps1", "3")
    )
    uses += (
        each("load loadu load1", "ps", "(float *)&g")
        + each("load", "ss", "(float *)&g")
        + each("loadl", "epi64", "&j")
    )
    uses += (
        each("cvtps cvttps", "epi32", "f") + each("cvtepi32", "ps pd", "i") + each("cvtps castps", "pd", "f")
    )
    uses += each("cvtpd", "ps", "d") + each("move", "ss", "f, g") + each("setzero", "ps si128", "")
    numbers = each("movemask", "ps", "f") + each("movemask", "epi8", "i") + each("cvtss cvttss", "si32", "f")
    numbers += each("cvtsd cvttsd", "si32", "d") + each("cvtsi128", "si32", "i")
    stores = each("store storeu", "ps", "(float *)&j, f") + each("store", "ss", "(float *)&j, f")
    stores += ["_mm_storel_epi64(&j, i)", "_MM_TRANSPOSE4_PS(f, g, *(__m128 *)&i, *(__m128 *)&j)"]
    return uses + [f"_mm_cvtsi32_si128({use})" for use in numbers] + [f"({{ {use}; j; }})" for use in stores]


def with_intrinsics(uses: list[str]) -> str:
    """Statements that mix into `h` what the uses give, where the processor has them."""
    operands = """
        __m128i i = { mix(h, 1), mix(h, 2) * h }, j = { i[0] & ~0xff00ffull, mix(h, 3) * h };
        __m128 f = { (short)h / 4.0f, 2.5f, -(char)h, 7 }, g = { 3, 2.5f, (short)i[1] | 1, -0.1f };
        __m128d d = { (int)h / 8.0, -1.5 }, e = { 0.1, -1.5 };"""
    blocks = [f"{{ {operands} __m128i got = (__m128i){use}; h = mix(h, got[0]) + got[1]; }}" for use in uses]
    return "#ifdef __x86_64__\n" + "\n".join(blocks) + "\n#endif"


class Case:
    """The text of one function. Expressions have no effects, so their order cannot matter."""

    def __init__(
        self, chance: random.Random, arguments: dict[str, str], callees: list[tuple[str, list[str]]]
    ) -> None:
        self.chance, self.callees = chance, callees
        self.integers = [name for name, kind in arguments.items() if kind not in FLOATS] + ["3"]
        self.reals = [name for name, kind in arguments.items() if kind in FLOATS] + ["1.5"]
        self.own_integers: list[str] = []
        self.own_reals: list[str] = []
        self.names = self.loops = 0
        self.has_memory = False

    def pick(self, *makers: Callable[[], str]) -> str:
        return self.chance.choice(makers)()

    def one_of(self, words: str) -> str:
        return self.chance.choice(words.split())

    def name(self) -> str:
        self.names += 1
        return f"n{self.names}"

    def integer_place(self, depth: int) -> str:
        return self.pick(
            lambda: self.chance.choice(self.own_integers),
            lambda: self.chance.choice(self.own_integers),
            lambda: self.one_of("r. q-> rs[1].") + self.chance.choice(FIELDS),
            lambda: f"{self.one_of('array r.items q->items grid[1] v')}[{self.integer(depth)} & 3]",
            lambda: self.one_of("*p p[1] p[-1] 2[array] **grid *(array+3)").join("()"),
        )

    def integer(self, depth: int) -> str:
        if depth <= 0:
            leaves = [*self.integers, *self.integers, *self.own_integers, self.chance.choice(LITERALS)]
            return f"({self.chance.choice(leaves)})"

        def a() -> str:
            return self.integer(depth - self.chance.randint(1, 2))

        def x() -> str:
            return self.real(depth - 1)

        local = self.name()
        text = self.pick(
            *[lambda: f"{a()} {self.one_of('+ - * & | ^')} {a()}"] * 4,
            *[lambda: self.integer_place(depth - 2) if self.has_memory else a()] * 3,
            lambda: f"{a()} {self.one_of('/ %')} {self.one_of('(1+ (-2-')}({a()} & 63))",
            lambda: f"{a()} {self.one_of('<< >>')} ({a()} & 31)",
            lambda: (
                f"{self.number(depth - 1)} {self.one_of('< <= > >= == != && ||')} {self.number(depth - 1)}"
            ),
            lambda: f"{self.one_of('- ~ ! +')}{a()}",
            lambda: f"{self.number(depth - 2)} ? {a()} : {a()}",
            lambda: f"{a()} ?: {a()}",
            lambda: f"({self.chance.choice([*INTEGERS, 'wide'])}){a()}",
            lambda: f"(wide){a()} * {a()} >> 40",
            lambda: f"whole({x()})",
            lambda: f"(_Bool){x()}",
            lambda: f"__builtin_{self.one_of('clz ctz clzll ctzl')}({a()} | 64)",
            lambda: (
                f"__builtin_{self.one_of('popcount popcountll parity ffsll clrsb bswap16 bswap32 bswap64')}"
                f"({a()})"
            ),
            lambda: f"!!__builtin_{self.one_of('isnan isinf isfinite isnormal')}({x()})",
            lambda: f"({{ __auto_type {local} = +{a()}; {local} ^ {local} >> 3; }})",
            lambda: f"swapped((struct pair){{ .b = {a()} }}, {a()}).{self.one_of('a b')}",
            lambda: f"((int[]){{ {a()}, [3] = {a()} }})[{a()} & 3]",
            lambda: (
                f"_Generic(+{self.number(depth - 1)}, int: 1, unsigned: 2, long: 3, long long: 4, "
                "float: 5, default: 6)"
            ),
            lambda: f"sizeof(+{self.number(depth - 1)})",
            lambda: f"table[{a()} & 7] + named[{a()} & 1].name[2] + named[{a()} & 1].pair.b",
            lambda: f"depth({a()})",
            lambda: f"gather(1, (int){a()}, (float){x()}, (long long){a()})",
            lambda: self.call(depth - 2),
        )
        return f"({text})"

    def call(self, depth: int) -> str:
        if not self.callees:
            return self.integer(depth)
        name, kinds = self.chance.choice(self.callees)
        arguments = ", ".join(self.real(depth) if kind in FLOATS else self.integer(depth) for kind in kinds)
        return f"{self.chance.choice([name, f'(*{name})', f'(1 ? {name} : 0)'])}({arguments})"

    def real(self, depth: int) -> str:
        if depth <= 0:
            choices = [*self.reals, *self.own_reals, self.chance.choice(FLOAT_LITERALS)]
            return f"(0.0f + {self.chance.choice(choices)})"
        text = self.pick(
            *[lambda: f"{self.real(depth - 1)} {self.one_of('+ - * /')} {self.operand(depth - 1)}"] * 3,
            lambda: f"({self.chance.choice(FLOATS)}){self.operand(depth - 1)}",
            lambda: f"-{self.real(depth - 1)}",
            lambda: f"__builtin_fabs({self.real(depth - 1)})",
            lambda: f"{self.integer(depth - 2)} ? {self.real(depth - 1)} : {self.operand(depth - 1)}",
        )
        return f"({text})"

    def operand(self, depth: int) -> str:
        """What may be converted to a floating type. Some runtimes round a 128-bit integer twice."""
        return self.pick(
            lambda: self.real(depth),
            lambda: f"(unsigned long long){self.integer(depth)}",
            lambda: f"(int){self.integer(depth)}",
        )

    def number(self, depth: int) -> str:
        return self.real(depth) if self.chance.random() < 0.25 else self.integer(depth)

    def block(self, depth: int) -> str:
        return "{ " + " ".join(self.statement(depth) for _ in range(self.chance.randint(1, 3))) + " }"

    def loop(self, depth: int) -> str:
        count, label = self.name(), self.name()
        self.loops += 1
        body = self.block(depth - 1)
        self.loops -= 1
        return self.pick(
            lambda: f"for (int {count} = 0; {count} < 3; {count}++) {{ h += {count}; {body} }}",
            lambda: f"{{ unsigned {count} = {self.integer(1)} & 3; while ({count}--) {body} }}",
            lambda: f"{{ char {count} = 2; do {body} while (--{count}); }}",
            lambda: f"{{ int {count} = 0; {label}: do {body} while (0); if (++{count} < 2) goto {label}; }}",
        )

    def statement(self, depth: int) -> str:
        def a() -> str:
            return self.integer(self.chance.randint(0, 3))

        def place() -> str:
            return self.integer_place(1)

        own = self.name()
        simple: list[Callable[[], str]] = [
            *[lambda: f"{place()} {self.one_of('= = += -= *= &= |= ^=')} {a()};"] * 4,
            lambda: f"{place()} {self.one_of('<<= >>= /= %=')} 1 + ({a()} & 7);",
            lambda: f"h = mix(h, {self.one_of('++ --')}{place()});",
            lambda: f"h = mix(h, {place()}{self.one_of('++ --')});",
            lambda: f"h = mix(h, {place()} = {a()});",
            *[lambda: f"h = mix(h, {a()});"] * 2,
            lambda: (
                f"{self.chance.choice([*self.own_reals, 'q->real'])} {self.one_of('= += *= /=')} "
                f"{self.operand(2)};"
            ),
            lambda: f"h = mix_real(h, {self.real(3)});",
            lambda: self.one_of(
                "r=rs[1]; rs[0]=*q; q=&r; q=rs+1; p=array+2; p=&q->items[1]; v=v*3-(v>1); v^=v<<2;"
            ),
            lambda: f"r.inner = swapped(q->inner, {a()});",
            lambda: (
                f"rs[1] = (struct record){{ {a()}, .inner.b = {a()}, .high = r.low, .items = {{ "
                f"[1] = rs[1].bits }} }};"
            ),
            lambda: f"bump({self.one_of('p array &r.items[3] &grid[0][2]')}, {a()});",
            lambda: (
                f"__builtin_mem{self.one_of('move(array,array+1,12) set(grid[1],h&255,7) move(p,&h,4)')};"
            ),
            lambda: f"for (int *{own} = array; {own} != array + 4; ++{own}) h += *{own} * ({own} - array);",
            lambda: (
                f"{{ {self.chance.choice(INTEGERS[1:12])} {own}; h += "
                f"__builtin_{self.one_of('add sub mul')}_overflow("
                f"(long long){a()}, (unsigned){a()}, &{own}); h ^= {own}; }}"
            ),
            lambda: (
                f"{{ int {own} = {a()}; h += "
                f"__atomic_{self.one_of('fetch_add xor_fetch fetch_nand exchange_n')}(p, {own}, 5); }}"
            ),
            lambda: "h += __sync_bool_compare_and_swap(&r.word, rs[1].word, h & 255) ? 1 : 2;",
            lambda: f"{{ short {own}[1 + ({a()} & 7)]; {own}[0] = h; h += sizeof {own} + {own}[0]; }}",
            lambda: f"if ({a()}) {self.one_of('break; continue;')}" if self.loops else ";",
        ]
        if depth <= 0 or self.chance.random() < 0.5:
            return self.pick(*simple)

        def inner() -> str:
            return self.block(depth - 1)

        return self.pick(
            lambda: f"if ({self.number(2)}) {inner()}",
            lambda: f"if ({a()}) {inner()} else if ({a()}) {inner()} else {inner()}",
            *[lambda: self.loop(depth)] * 2,
            lambda: (
                f"switch ((int){a()} % 5) {{ case -1: {inner()} case 0 ... 1: {inner()} break; "
                f"default: {inner()} case 3:; }}"
            ),
            lambda: f"if ({a()}) goto {own}; {inner()} {own}:;",
            lambda: (
                f"{{ typedef {self.chance.choice(INTEGERS)} {own}; enum {{ BUSY = 9 }}; h += "
                f"({own}){a()}; {inner()} }}"
            ),
        )

    def body(self) -> str:
        """Statements that leave their outcome in `h`."""
        lines = ["hash h = 1;"]
        for _ in range(3):
            own, real = self.name(), self.name()
            lines.append(f"{self.chance.choice([*INTEGERS, 'wide'])} {own} = {self.integer(2)};")
            lines.append(f"{self.chance.choice(FLOATS)} {real} = {self.operand(1)};")
            self.own_integers.append(own)
            self.own_reals.append(real)
        a = [self.integer(1) for _ in range(8)]
        lines += [
            f"int array[4] = {{ {a[0]}, {a[1]} }}, grid[][4] = {{ 1, {a[2]}, [1][1] = {a[3]}, "
            f"4 }}, *p = array + 1;",
            f"struct record r = {{ {a[4]}, {a[5]}, {a[6]}, .inner = {{ 8 }}, 9 }}, rs[2] = {{ r }}, *q = rs;",
            f"lanes v = {{ 1, {a[7]} }};",
        ]
        self.has_memory = True
        lines += [self.statement(2) for _ in range(5)]
        lines += [f"h = mix(h, {own});" for own in self.own_integers]
        lines += [f"h = mix_real(h, {own});" for own in [*self.own_reals, "q->real"]]
        lines += [f"h = mix(h, r.{field}) + rs[1].{field};" for field in self.chance.sample(FIELDS, 3)]
        lines.append("for (int i = 0; i < 4; i++) h = mix(h, array[i]) + q->items[i] + grid[1][i] + v[i];")
        return "\n    ".join(lines)


def generate(count: int, seed: int) -> tuple[str, str]:
    """The header and the library's source."""
    header, source, callees = [PRELUDE], [], list[tuple[str, list[str]]]()
    for index in range(count):
        chance = random.Random(f"{seed} {index}")
        is_macro, is_leaf = index % 4 == 3, index < 12
        kinds = ["int", "int", "double"] if is_macro else chance.choices(PARAMETERS, k=chance.randint(1, 4))
        names = [f"a{position}" for position in range(len(kinds))]
        result = "hash" if is_macro else chance.choice(["hash", "hash", "hash", "int", "unsigned short"])
        parameters = ", ".join(f"{kind} {name}" for kind, name in zip(kinds, names, strict=True))
        # A script's number that a macro stores unchanged must fit, so these never do.
        uses = [f"(({name}) + 0)" if is_macro else name for name in names]
        body = Case(chance, dict(zip(uses, kinds, strict=True)), [] if is_leaf else callees).body()
        if is_macro:
            header.append(
                f"#define case_{index}({', '.join(names)}) ({{ {body} h; }})".replace("\n", " \\\n")
            )
        else:
            body += "\n" + with_intrinsics(intrinsics()[index // 4 :: 25]) if index % 4 == 2 else ""
            header.append(
                f"static inline {result} case_{index}({parameters}) {{\n    {body}\n    return h "
                f"^ h >> 32;\n}}"
            )
            callees += [(f"case_{index}", kinds)] * is_leaf
        header.append(f"{result} built_{index}({parameters});")
        source.append(f"{result} built_{index}({parameters}) {{ return case_{index}({', '.join(names)}); }}")
    return "\n".join(header) + "\n", "\n".join(source) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--cases", type=int, required=True)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("out", type=Path)
    parser.add_argument("compiler", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    header, source = generate(options.cases, options.seed)
    out, compiler = options.out, options.compiler
    out.with_suffix(".h").write_text(header)
    out.with_suffix(".c").write_text(f'#include "{out.name}.h"\n{source}')
    # By default the x87 keeps more digits than a type has, at the compiler's whim.
    exact = [
        "-fwrapv",
        "-ffp-contract=off",
        *(["-msse2", "-mfpmath=sse"] if compiler[0].startswith("i686") else []),
    ]
    library = out.with_suffix(".dll" if "mingw" in compiler[0] else ".so")
    subprocess.run([*compiler, "-shared", "-w", *exact, "-o", library, out.with_suffix(".c")], check=True)


if __name__ == "__main__":
    main()
