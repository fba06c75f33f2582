"""Times `as_ctypes` inside numba and scipy, beside a C loop that calls the same function as often."""

import json
import time

import numba
from scipy import LowLevelCallable
from scipy.integrate import quad

import callbridge as cb
from callbridge.ctypes import as_ctypes

COUNT = 100_000
END = 1000.0
ROUNDS = 9

lib = cb.load("./libbench.so")
sum_over = lib.func("double sum_over(double (*)(double), double end, int count)")
bessel, halve = cb.load("m").func("double j0(double)"), lib.func("double halve(double)")


def nanoseconds(work, count):
    start = time.process_time()
    work()
    return (time.process_time() - start) / count * 1e9


def best(ours, count, function):
    turns = [
        (nanoseconds(ours, count), nanoseconds(lambda: sum_over(function, END, count), count))
        for _ in range(ROUNDS)
    ]
    return dict(zip(["callbridge", "C loop"], map(min, zip(*turns, strict=True)), strict=True))


def in_numba(function):
    pointer = as_ctypes(function)

    @numba.njit
    def total(end, count):
        result, step = 0.0, end / count
        for index in range(count):
            result += pointer(index * step)
        return result

    assert total(END, COUNT) == sum_over(function, END, COUNT)
    return best(lambda: total(END, COUNT), COUNT, function)


def in_quad(function):
    callable = LowLevelCallable(as_ctypes(function))
    value, _, details = quad(callable, 0, END, limit=1000, full_output=True)
    assert value == quad(function, 0, END, limit=1000)[0]
    return best(lambda: quad(callable, 0, END, limit=1000), details["neval"], function)


print(
    json.dumps({"numba, x / 2": in_numba(halve), "numba, j0": in_numba(bessel), "quad, j0": in_quad(bessel)})
)
