"""What Linux says of the helpers that this test has started."""

import contextlib
import os
import time
from pathlib import Path


def helpers(script=None):
    """The numbers of the running helpers of a script. Under Wine they need not be its children."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            words = (entry / "cmdline").read_bytes().split(b"\0")
            if b"callbridge-helper" in words[0] and words[3:4] == [b"%d" % (script or os.getpid())]:
                found.append(int(entry.name))
    return found


def eventually(condition):
    """Waits for what another process is about to bring about."""
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def holdings():
    """This process's descriptors, threads and shared mappings."""
    mappings = Path("/proc/self/maps").read_text().count("callbridge-shared")
    return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task")), mappings


def switches(process):
    """How often its threads have been given a core."""
    return sum(int(task.read_text().split()[2]) for task in Path(f"/proc/{process}/task").glob("*/schedstat"))
