import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

PRELUDE = f"""
import os, signal, sys, time
sys.path.append({str(Path(__file__).parents[1] / "cases")!r})
from support import cb, fixture, hazards
"""


@pytest.fixture
def start():
    """Starts code in a new interpreter, where `cb` and `hazards` are ready, and returns the process."""
    started = []

    def run(code, **options):
        streams = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
        started.append(subprocess.Popen(command, text=True, **streams, **options))
        return started[-1]

    yield run
    for process in started:
        with process:
            process.kill()
