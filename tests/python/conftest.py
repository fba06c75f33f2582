import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support import WINDOWS, cases

collect_ignore = [] if WINDOWS else ["windows"]


@pytest.fixture
def lib():
    return cases()


@pytest.fixture
def script():
    """Runs code in a new interpreter, where `cb` and `lib` are ready, and returns the finished process."""

    def run(code):
        support = str(Path(__file__).parents[1] / "cases")
        prelude = (
            f"import sys; sys.path.append({support!r}); from support import cases, cb, fixture; lib = cases()"
        )
        program = f"{prelude}\n{textwrap.dedent(code)}"
        return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=300)

    return run
