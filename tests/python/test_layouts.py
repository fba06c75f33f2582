"""Private layouts are read where they pass their checks, and everything works without them."""

import subprocess
import sys
from pathlib import Path

PROGRAM = """
import ctypes, numpy
from callbridge._native import trusted_layouts
memset = cb.load("c").func("void *memset(void *, int, size_t)")
number, array = ctypes.c_uint8(), numpy.zeros(1, "u1")
for value in ctypes.byref(number), array, array:
    memset(value, 7, 1)
print(number.value, array[0], *sorted(trusted_layouts()))
"""


def test_this_python_and_its_packages_have_the_known_layouts(script):
    assert script(PROGRAM).stdout == "7 7 ctypes function int numpy\n"


def test_a_layout_that_fails_its_check_is_not_read(script):
    moved = "import ctypes; ctypes.addressof = lambda value, real=ctypes.addressof: real(value) + 1"
    assert script(moved + PROGRAM).stdout == "7 7 function int numpy\n"


def test_the_public_api_serves_alone(script, monkeypatch):
    monkeypatch.setenv("CALLBRIDGE_PUBLIC_API", "1")
    assert script(PROGRAM).stdout == "7 7\n"
    assert script("import callbridge.ctypes as c; print(c.CDLL(None).abs(-3))").stdout == "3\n"
    names = ["buffers", "conventions_in_python", "ctypes_objects", "values"]
    files = [Path(__file__).with_name(f"test_{name}.py") for name in names]
    subprocess.run([sys.executable, "-m", "pytest", *files], check=True)
