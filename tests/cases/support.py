"""What the shared cases use besides callbridge. run.lua defines the same names for Lua."""

import gc
import os
import platform
import re
import sys
from contextlib import contextmanager

import pytest

import callbridge as cb
from callbridge.cli.session import Session

PYTHON = True
# The target of the helper that the cases run through, if they do.
HELPER = os.environ.get("CALLBRIDGE_TEST_HELPER", "")
WINDOWS = "windows" in HELPER if HELPER else sys.platform == "win32"
LINUX = not WINDOWS and sys.platform == "linux"
BITS = 32 if HELPER.startswith("i686") or sys.maxsize < 2**32 else 64
LIBFFI = os.environ.get("CALLBRIDGE_BACKEND") == "libffi" or platform.machine().startswith("armv")
FIXTURES = os.environ["CALLBRIDGE_FIXTURES"]
LIBC = "msvcrt" if WINDOWS else "c"
LIBM = "msvcrt" if WINDOWS else "m"

digits = str
# These stay in this process when the cases run through a helper.
local_new, local_cast, local_callback = cb.new, cb.cast, cb.callback


def fixture(name):
    """The path of a test library."""
    return os.path.join(FIXTURES, name + (".dll" if WINDOWS else ".so"))


def cases():
    """The main test library, with declarations of its own."""
    return cb.load(fixture("cases"), header=os.path.join(FIXTURES, "cases.h"))


def hazards():
    """A library that can crash, in a helper of its own."""
    return cb.load(fixture("hazards"), header=os.path.join(FIXTURES, "hazards.h"), isolated=True)


def unloadable():
    """A library that nothing else holds."""
    lib = cb.load(fixture("unloadable"))
    lib.declare(
        "const char *name; int *get_answer(void); const char *get_text(void); int (*get_twice(void))(int);"
    )
    return lib


def use_helper():
    """Has the cases' libraries and memory lie in one helper, as at the prompt."""
    session = Session(cb.load(fixture("registers"), isolated=True), None)
    session.take_over()
    return session


def part(array, start, stop):
    return array[start:stop]


def after_address(text):
    return re.split("0x[0-9a-f]+", text, maxsplit=1)[1]


def collect():
    gc.collect()


def only_if(condition):
    return pytest.mark.skipif(not condition, reason="for another platform")


@contextmanager
def raises(kind, *words):
    """Expects an error whose message has all the words. Lua's errors have no kind."""
    with pytest.raises(kind) as caught:
        yield
    for word in words:
        assert word in str(caught.value)
