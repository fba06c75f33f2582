"""Helpers that die at any moment, and C that writes over what it shares. `STORM_ROUNDS` asks for more."""

import contextlib
import gc
import os
import random
import re
import signal
import tempfile
import threading
import time
from pathlib import Path

import pytest
from processes import eventually, helpers, holdings
from support import WINDOWS, hazards

import callbridge as cb

ROUNDS = int(os.environ.get("STORM_ROUNDS", 10 if WINDOWS else 100))


def calls(lib, chance):
    assert lib.add(n := chance.randrange(1000), 1) == n + 1


def copies(lib, chance):
    buffer = bytearray(size := chance.randrange(1, 20_000))
    lib.fill(buffer, size, 3)
    return buffer.count(3) == size


def callbacks(lib, chance):
    return lib.call_back(lambda x: lib.add(x, 1), 4) == 5


def visitors(lib, chance):
    return lib.call_on_threads(lambda i: i, 3, 10) == 135


def memory(lib, chance):
    lib.jobs[chance.randrange(4)].name = "x" * chance.randrange(30_000)
    return repr(lib.new("job[3]", [["a"], ["b"]])) and lib.counter == 0


def weather(seed, harm, may_be_wrong):
    """Keeps a new helper busy from several threads, until `harm` has ended it."""
    chance, before, failures = random.Random(seed), set(helpers()), []
    lib = hazards()
    (number,) = set(helpers()) - before

    def work(step, chance):
        try:
            while True:
                with contextlib.suppress(*may_be_wrong):
                    assert step(lib, chance) is not False
        except (cb.CrashError, cb.LifetimeError):
            pass
        except BaseException as error:
            failures.append(error)

    steps = chance.choices([calls, copies, callbacks, visitors, memory], k=3)
    threads = [threading.Thread(target=work, args=(step, random.Random(seed)), daemon=True) for step in steps]
    for thread in threads:
        thread.start()
    time.sleep(chance.random() * 0.02)
    harm(lib, number, chance)
    for thread in threads:
        thread.join(60)
    assert ([thread for thread in threads if thread.is_alive()], failures) == ([], []), f"seed {seed}"


def kill(lib, number, chance):
    os.kill(number, chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))


def scribble(lib, number, chance):
    """Has C write over more and more of all that its process shares, lanes included."""
    with contextlib.suppress(cb.CrashError, cb.LifetimeError, OSError):
        while True:
            found = re.findall(
                r"(\w+)-(\w+) rw-s .*callbridge-shared", Path(f"/proc/{number}/maps").read_text()
            )
            for start, end in [(int(start, 16), int(end, 16)) for start, end in found]:
                size = min(end - start, chance.choice([64, 40_000, 1 << 23]))
                offset = 8192 * chance.randrange(4) if size == 64 and end - start > 40_000 else 0
                lib.scribble(
                    lib.cast("void *", start + offset),
                    size,
                    chance.choice([1, 30, 3000]),
                    chance.getrandbits(32),
                )
            lib.add(1, 2)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    ("harm", "may_be_wrong"),
    # A scribble just past a copy is an overrun, and a `CallError`.
    [(kill, []), (scribble, [AssertionError, ValueError, cb.CallError])],
    ids=["kill", "scribble"],
)
def test_the_script_survives_and_nothing_is_left(harm, may_be_wrong, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    weather(0, harm, may_be_wrong)
    gc.collect()
    time.sleep(0.5)
    running, held = set(helpers()), holdings()
    for seed in range(1, ROUNDS):
        weather(seed, harm, may_be_wrong)
    gc.collect()
    eventually(lambda: set(helpers()) <= running and all(map(int.__le__, holdings(), held)))
    # Wine keeps a folder for its server there.
    assert [name for name in os.listdir(tmp_path) if not name.startswith("wine-")] == []
