"""Random cases: a few types, and one signature that uses them."""

from dataclasses import replace
from itertools import count
from random import Random

from c_types import Array, Boolean, Complex, CType, Integer, Large, Member, Named, Real, Record, Vector
from compiler import Compiler


def attribute(text: str) -> str:
    return f" __attribute__(({text}))"


class Case:
    """Everything about it follows from the seed, its number and the compiler."""

    def __init__(self, compiler: Compiler, seed: int, number: int) -> None:
        self.compiler = compiler
        self.random = Random(f"{seed}/{number}")
        self.name = f"case{number}"
        self.serials = count()
        self.definitions: list[str] = []
        self.records: list[Record] = []
        # Some cases keep to everyday C, most of which libffi can check too.
        self.is_exotic = self.chance(0.7)

        self.convention = self.random.choice(compiler.conventions)
        passed = [self.record() for _ in range(self.random.randint(1, 2))]
        share = 1.0 if self.is_exotic else self.random.random()
        self.result = None if self.chance(0.05) else self.argument(passed, 0.7 * share)
        length = self.random.choice([1, 2, 3, 4, 6, 9, 14])
        self.params = [self.argument(passed, 0.35 * share) for _ in range(length)]
        self.params[self.random.randrange(length)] = self.argument(passed, share)
        self.variadic: list[CType] = []
        if not self.convention and self.chance(0.25):
            self.params.append(Integer("int", 32, True))
            self.variadic = [self.promoted() for _ in range(self.random.randint(1, 12))]
        if compiler.is_msvc:
            self.keep_to_what_msvc_accepts()
        self.unpassed_record()

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def exotic(self, probability: float) -> bool:
        return self.is_exotic and self.chance(probability)

    def fresh(self, prefix: str) -> str:
        return f"{self.name}_{prefix}{next(self.serials)}"

    def member_name(self) -> str:
        return f"m{next(self.serials)}"

    def keep_to_what_msvc_accepts(self) -> None:
        """Leaves out the signatures that only clang allows, or in which it does not do as MSVC does."""
        if self.convention == "thiscall":
            self.params.insert(0, self.compiler.pointer)
        if self.convention == "fastcall" and self.compiler.strays_from_msvc:
            self.params[:0] = [self.random.choice(self.compiler.integers[:7]), self.compiler.pointer]
        methods_only = self.convention == "thiscall" and isinstance(self.result, Record)
        strays = self.convention == "fastcall" and self.compiler.strays_from_msvc
        if methods_only or (strays and isinstance(self.result, Record | Complex)):
            self.result = self.integer()

    def argument(self, records: list[Record], share: float) -> CType:
        return self.random.choice(records) if self.chance(share) else self.scalar()

    def promoted(self) -> CType:
        """A type that a script's plain value is promoted to. A `long long` must be large."""
        integers = [Integer("int", 32, True), Integer("unsigned", 32, False), Large("long long", 64, True)]
        choices: list[CType] = [*integers, *[self.compiler.reals[1]] * 3, self.compiler.pointer]
        return self.random.choice(choices)

    def integer(self) -> Integer:
        return self.random.choice([it for it in self.compiler.integers if it.bits <= 64 or self.is_exotic])

    def real(self) -> Real:
        reals = self.compiler.reals
        return self.random.choice(reals[2:] + self.compiler.rare_reals if self.exotic(0.25) else reals[:2])

    def scalar(self) -> CType:
        weights = [36, 36, 6, 5, 6, 7 * self.is_exotic, 6 * (self.is_exotic and not self.compiler.is_x86)]
        match self.random.choices("irpbecv", weights)[0]:
            case "i":
                return self.integer()
            case "r":
                return self.real()
            case "p":
                return self.compiler.pointer
            case "b":
                return Boolean("_Bool")
            case "e":
                return self.enumeration()
            case "c":
                part = self.random.choice(self.compiler.reals)
                return Complex(f"{part.spelling} _Complex", part)
            case _:
                return self.vector()

    def enumeration(self) -> Integer:
        tag, head, base = self.fresh("e"), "enum", ""
        bits, signed = 31, self.chance(0.5)
        if self.compiler.is_clang and self.chance(0.5):
            fixed = self.random.choice([integer for integer in self.compiler.integers if integer.bits <= 64])
            bits, signed, base = fixed.bits - 1, fixed.signed, f" : {fixed.spelling}"
        elif not self.compiler.is_msvc:
            bits = self.random.choice([7, 8, 9, 16, 31, 32, 33, 63])
            head += attribute("packed") if self.chance(0.5) else ""
        low = -(1 << bits - 1) if signed else 0
        high = low + (1 << bits) - 1
        self.definitions.append(f"{head} {tag}{base} {{ {tag}_low = {low}ll, {tag}_high = {high}ll }};")
        return Integer(f"enum {tag}", bits, signed)

    def vector(self, sizes: list[int] | None = None) -> Vector:
        name = self.fresh("v")
        elements: list[tuple[CType, int]] = [(self.compiler.reals[0], 4), (self.compiler.reals[1], 8)]
        elements += [(Integer("int", 32, True), 4), (Integer("unsigned short", 16, False), 2)]
        element, size = self.random.choice(elements)
        total = self.random.choice(sizes or ([16] if size == 8 or self.compiler.is_msvc else [8, 16]))
        self.definitions.append(f"typedef {element.declare(name)}{attribute(f'vector_size({total})')};")
        return Vector(name, element, total // size)

    def record(self, depth: int = 0, only: CType | None = None) -> Record:
        """Defines a record. Some are made of `only` one floating type, which several ABIs treat apart."""
        if only is None and self.chance(0.2):
            only = self.vector() if self.exotic(0.15) and not self.compiler.is_x86 else self.real()
        record = self.members(self.fresh("r"), depth, only)
        if record.keyword == "struct" and self.exotic(0.05) and not self.compiler.is_clang:
            empty = Record("struct", "", "") if self.chance(0.3) else Array(only or self.scalar(), 0)
            record.members.insert(
                self.random.randint(0, len(record.members)), Member(self.member_name(), empty)
            )
        return self.define(record)

    def unpassed_record(self) -> None:
        """Defines a record for its layout alone, with members that cannot always be passed."""
        record = self.members(self.fresh("r"), 0, None)
        if self.exotic(0.1):
            record.members.append(Member(self.member_name(), self.vector([16, 32])))
        if record.keyword == "struct" and self.chance(0.4):
            record.members.append(
                Member(self.member_name(), Array(self.scalar(), self.random.choice([None, 0])))
            )
        self.define(record)

    def define(self, record: Record) -> Record:
        text = f"{record.definition()};"
        if self.exotic(0.15):
            text = f"#pragma pack(push, {self.random.choice([1, 2, 4, 8, 16])})\n{text}\n#pragma pack(pop)"
        self.definitions.append(text)
        self.records.append(record)
        return record

    def members(self, tag: str, depth: int, only: CType | None) -> Record:
        attributes = attribute("packed") if self.exotic(0.12) else ""
        if self.exotic(0.1) and (depth == 0 or not self.compiler.strays_from_msvc):
            # For MSVC, clang takes an alignment below the natural one to demand the natural one.
            attributes += self.alignment([16, 32] if self.compiler.is_msvc else [2, 4, 8, 16, 16, 32, 64])
        if self.compiler.bit_field_styles and self.exotic(0.08):
            attributes += attribute(self.random.choice(self.compiler.bit_field_styles))
        record = Record("union" if self.chance(0.22) else "struct", tag, attributes)
        bit_fields = 0.0 if only else self.random.choice([0, 0, 0.3, 0.9])
        for _ in range(self.random.choice([1, 1, 2, 2, 2, 3, 3, 4, 6] if depth == 0 else [1, 1, 2, 3])):
            if self.exotic(bit_fields / 3 + 0.01):
                record.members.append(self.padding())
            member = self.bit_field() if self.chance(bit_fields) else self.member(depth, only)
            if member.name and self.exotic(0.04):
                member.attributes += attribute("packed")
            if member.name and self.exotic(0.04) and not self.compiler.strays_from_msvc:
                member.attributes += self.alignment([1, 2, 4, 8, 16])
            record.members.append(member)
        if self.exotic(bit_fields / 4):
            record.members.append(self.padding())
        return record

    def alignment(self, choices: list[int]) -> str:
        return attribute(f"aligned({self.random.choice(choices)})")

    def member(self, depth: int, only: CType | None) -> Member:
        if depth < 2 and self.chance(0.06):
            return Member("", self.members("", depth + 1, only))
        ctype = self.record(depth + 1, only) if depth < 2 and self.chance(0.14) else only or self.scalar()
        if isinstance(ctype, Named) and self.exotic(0.03) and not self.compiler.strays_from_msvc:
            name = self.fresh("t")
            self.definitions.append(f"typedef {ctype.declare(name)}{self.alignment([1, 2, 4, 8, 16])};")
            return Member(self.member_name(), replace(ctype, spelling=name))
        for _ in range(self.random.choices([0, 1, 2], [80, 17, 3])[0]):
            ctype = Array(ctype, self.random.randint(1, 3))
        return Member(self.member_name(), ctype)

    def bit_field_type(self) -> Integer:
        integer = self.integer()
        return integer if integer.bits <= 64 or self.compiler.has_wide_bit_fields else self.bit_field_type()

    def bit_field(self) -> Member:
        if self.chance(0.08):
            return Member(self.member_name(), Boolean("_Bool"), 1)
        integer = self.bit_field_type()
        width = min(
            integer.bits,
            self.random.choice([8, 16, 32, 64, *self.random.sample(range(1, 65), 3), 1, 3, 5, 7]),
        )
        return Member(self.member_name(), replace(integer, bits=width), width)

    def padding(self) -> Member:
        integer = self.bit_field_type()
        return Member("", integer, 0 if self.chance(0.5) else self.random.randint(1, min(integer.bits, 64)))
