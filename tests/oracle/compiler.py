"""The compiler that serves as the oracle: what it offers, read from its predefined macros."""

import subprocess
from pathlib import Path

from c_types import Integer, Pointer, Real


class Compiler:
    def __init__(self, command: list[str]) -> None:
        self.command = command
        query = [*command, "-w", "-dM", "-E", "-x", "c", "-"]
        lines = subprocess.run(
            query, input="", stdout=subprocess.PIPE, text=True, check=True
        ).stdout.splitlines()
        macros = {name: value for _, name, value in ((line + " ").split(" ", 2) for line in lines)}

        self.is_windows = "_WIN32" in macros
        self.is_msvc = "_MSC_VER" in macros
        self.is_clang = "__clang__" in macros
        self.is_x86 = "__i386__" in macros
        # Older releases differ from Microsoft's compiler over fastcall and over-aligned arguments.
        self.strays_from_msvc = self.is_msvc and self.is_x86 and int(macros["__clang_major__"]) < 19

        # GCC 13 changed how AArch64 passes packed records with these, and clang differs from both.
        self.has_wide_bit_fields = "__aarch64__" not in macros or macros.get("__GNUC__", "").strip() == "12"

        self.pointer = Pointer("void *", 8 * int(macros["__SIZEOF_POINTER__"]))
        self.integers = [Integer("char", 8, "__CHAR_UNSIGNED__" not in macros)]
        widths = {
            "char": 8,
            "short": 16,
            "int": 32,
            "long": 8 * int(macros["__SIZEOF_LONG__"]),
            "long long": 64,
        }
        if "__SIZEOF_INT128__" in macros:
            widths["__int128"] = 128
        for name, bits in widths.items():
            self.integers += [Integer(f"signed {name}", bits, True), Integer(f"unsigned {name}", bits, False)]

        self.reals = [Real("float", "f"), Real("double", "d"), Real("long double", "d")]
        self.rare_reals = []
        if not self.is_clang and "__arm__" not in macros:
            self.rare_reals = [Real("_Float128", "d")] + ([] if self.is_x86 else [Real("_Float16", "e")])

        is_intel = self.is_x86 or "__x86_64__" in macros
        # On 32-bit Linux, how GCC aligns a small ms_struct depends on the machine mode that it picks for it.
        has_styles = is_intel and not self.is_clang and (self.is_windows or not self.is_x86)
        self.bit_field_styles = ["ms_struct", "gcc_struct"] if has_styles else []

        self.conventions = [""]
        if self.is_x86:
            self.conventions += ["stdcall", "fastcall", "thiscall"]
        elif is_intel and not (self.is_clang and self.is_windows):
            self.conventions += ["", "sysv_abi" if self.is_windows else "ms_abi"]

    def build(self, source: Path, *others: Path) -> Path:
        """Compiles `source` and any others into a library beside it."""
        library = source.with_suffix(".dll" if self.is_windows else ".so")
        # With no frame pointer, a callback that pops the wrong number of bytes cannot go unnoticed.
        flags = ["-shared", "-w", "-Wno-psabi", "-fomit-frame-pointer"]
        if others:
            flags += ["-fno-rtti", "-fno-exceptions"]
        if self.is_msvc:
            flags += ["-ffreestanding", "-nostdlib", "-mno-stack-arg-probe", "-fuse-ld=lld", "-Wl,/noentry"]
        elif not self.is_clang:
            flags += ["-Wno-packed-bitfield-compat"]
            if self.is_windows:
                # mingw's GCC 12 crashes while describing some frames that call sysv_abi functions.
                flags += ["-fno-asynchronous-unwind-tables"]
        subprocess.run([*self.command, *flags, "-o", library, source, *others], check=True)
        return library
