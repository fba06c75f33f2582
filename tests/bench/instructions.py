"""Counts the instructions of each row under callgrind. A busy machine changes no count."""

import re
import subprocess
import tempfile
from pathlib import Path

OURS = ("callbridge", "blocking=False", "cb.ctypes", "cb.ffi")


def count(contender, rows):
    """The instructions of one operation of each row, with its share of the interpreter's loop."""
    _, family, *command = contender
    rows = [row for row in rows if row.spelling(family)]
    repeats = [
        1 if row.kind in ("job", "map") or "000" in row.name else 20000 // row.operations for row in rows
    ]
    # Each row runs twice, since the first run fills caches.
    requests = [
        f"{n}\t{row.spelling(family)}\n"
        for row, most in zip(rows, repeats, strict=True)
        for n in (most, most)
    ]
    with tempfile.TemporaryDirectory() as folder:
        # A worker calls one of these just before and just after its loop.
        callgrind = [
            "valgrind",
            "-q",
            "--trace-children=yes",
            "--tool=callgrind",
            "--dump-before=getppid",
            "--dump-before=clock",
            f"--callgrind-out-file={folder}/c",
        ]
        subprocess.run(
            [*callgrind, *command], input="".join(requests), text=True, stdout=subprocess.DEVNULL, check=True
        )
        dumps = sorted(Path(folder).glob("c.*"), key=lambda path: int(path.suffix[1:]))
        dumps = [path.read_text() for path in dumps[-4 * len(rows) + 3 :: 4]]
    totals = [int(re.search(r"^(?:summary|totals): (\d+)", dump, re.MULTILINE)[1]) for dump in dumps]
    return {row.name: total / n / row.operations for row, n, total in zip(rows, repeats, totals, strict=True)}
