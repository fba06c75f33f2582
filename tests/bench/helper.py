"""Times a library in a helper process beside the same one in a `ProcessPoolExecutor`, by the wall clock."""

import ctypes
import functools
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

LIBRARY = "./libbench.so"
HEADER = Path(__file__).with_name("bench.h")
ROUNDS = 9
SLICE = 0.05  # seconds of each turn


@functools.cache
def library():
    return ctypes.CDLL(LIBRARY)


def through_ctypes(name, *args):
    return getattr(library(), name)(*args)


def nanoseconds(work, expected):
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SLICE:
        batch = 1 + min(count, 100)
        for _ in range(batch):
            result = work()
        count += batch
    assert result == expected, (result, expected)
    return elapsed / count * 1e9


def timings(chosen):
    """For each row, the best time of each contender."""
    import numpy

    import callbridge as cb

    def start_helper():
        with cb.load(LIBRARY, isolated=True) as new:
            return new.func("int add(int, int)")(1, 2)

    def start_pool():
        with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as new:
            return new.submit(through_ctypes, "add", 1, 2).result()

    def in_pool(*args):
        return lambda: pool.submit(through_ctypes, *args).result()

    lib, pool = cb.load(LIBRARY, header=HEADER, isolated=True), ProcessPoolExecutor(1, get_context("spawn"))
    add, first_byte, call_back, point = lib.add, lib.first_byte, lib.call_back, lib.get_point()
    small, frame, text = bytearray(b"a" * 1024), numpy.asarray(lib.new("char[]", 100_000_000)), b"a" * 1024
    frame[:] = 97
    rows = {
        "2 integers": (3, lambda: add(1, 2), in_pool("add", 1, 2)),
        "1 KB buffer": (97, lambda: first_byte(small), in_pool("first_byte", text)),
        "1 KB string": (97, lambda: first_byte(text), in_pool("first_byte", text)),
        "100 MB in lib.new": (97, lambda: first_byte(frame), in_pool("first_byte", bytes(frame))),
        "call with a callback": (1, lambda: call_back(increment, 1), None),
        "field in C's memory": (0, lambda: point.x, None),
        "start, call and end": (3, start_helper, start_pool),
    }
    measured = {}
    with lib, pool:
        for name, (expected, *works) in rows.items():
            contenders = {who: work for who, work in zip(["callbridge", "pool"], works, strict=True) if work}
            if chosen(name, "helper"):
                turns = [
                    {who: nanoseconds(work, expected) for who, work in contenders.items()}
                    for _ in range(ROUNDS)
                ]
                measured[name] = {who: min(turn[who] for turn in turns) for who in contenders}
    return measured


def increment(value):
    return value + 1


if __name__ == "__main__":
    import json
    import sys

    print(
        json.dumps(
            timings(
                lambda name, kind: (
                    not sys.argv[1:] or any(word in name or word == kind for word in sys.argv[1:])
                )
            )
        )
    )
