"""Several threads at once, with or without the GIL."""

import asyncio
import itertools
import operator
import pickle
import platform
import sys
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from support import FIXTURES, fixture, only_if, raises

import callbridge as cb


def on_threads(work, count=4):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


@contextmanager
def call_in_progress(lib, argument):
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(lib.rendezvous, 2, argument)
        while lib.waiting == 0 and not call.done():
            time.sleep(0.001)
        yield
        assert lib.rendezvous(2, None)
        assert call.result()


def test_importing_leaves_a_free_threaded_python_free():
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    assert has_gil != bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


def test_blocking_calls_run_side_by_side(lib):
    assert on_threads(lambda _: lib.rendezvous(4, None)) == [True] * 4


def test_asyncio_to_thread(lib):
    async def meet():
        return await asyncio.gather(*(asyncio.to_thread(lib.rendezvous, 2, None) for _ in range(2)))

    assert asyncio.run(meet()) == [True, True]


def test_each_thread_has_its_own_errno(lib):
    together = threading.Barrier(4)

    def work(number):
        lib.set_errors(10 + number, 0, 0)
        together.wait()
        return cb.errno()

    assert on_threads(work) == [10, 11, 12, 13]


def test_calls_fields_and_callbacks(lib):
    points, shape = lib.new("point[4]"), lib.shape(name="first")

    def work(number):
        for i in range(3000):
            lib.move_point(points[number], 1, lib.apply(lambda x: x + number, 0))
            shape.name = f"name {i}"
            lib.declare(f"typedef int type_{number}_{i % 50};")

    on_threads(work)
    assert [(p.x, p.y) for p in points] == [(3000, 3000 * number) for number in range(4)]
    assert cb.string(shape.name) == "name 2999"


def test_an_error_is_raised_on_the_thread_whose_callback_failed(lib):
    def work(number):
        for _ in range(500):
            if number % 2:
                with raises(ZeroDivisionError):
                    lib.apply(lambda x: 1 // x, 0)
            else:
                assert lib.apply(lambda x: 1 // x, 1) == 1

    on_threads(work)


def test_a_c_thread_calls_back_on_that_thread(lib):
    caller = threading.get_ident()
    assert lib.apply_on_thread(lambda _: int(threading.get_ident() != caller), 0) == 1


def test_what_another_threads_call_uses_cannot_be_closed(lib):
    numbers = cb.new("int[4]")
    with call_in_progress(lib, numbers):
        with raises(cb.LifetimeError):
            cb.free(numbers)
        with raises(cb.LifetimeError):
            lib.unload()
    cb.free(numbers)
    lib.unload()


def test_freeing_in_a_race_gives_the_right_value_or_an_error(lib):
    current = [cb.new("int[]", [1] * 1000)]

    def work(number):
        finished = 0
        for _ in range(3000):
            with suppress(cb.LifetimeError):
                if number == 0:
                    old, current[0] = current[0], cb.new("int[]", [1] * 1000)
                    cb.free(old)
                else:
                    assert lib.sum_ints(current[0], 1000) == 1000
                    assert current[0][0] == 1
                finished += 1
        return finished

    assert all(on_threads(work))


def keeps_the_gil(function, *args):
    """Whether a thread that waits for the GIL stays out during many calls, with no bytecode between them."""
    for _ in range(1000):
        function(*args)
    ticks, done = itertools.count(), threading.Event()

    def tick():
        while not done.is_set():
            next(ticks)

    thread = threading.Thread(target=tick)
    calls = itertools.starmap(function, itertools.repeat(args, 1_000_000))
    thread.start()
    readings = map(operator.itemgetter(0), zip(ticks, calls, strict=False))
    gaps = itertools.starmap(operator.sub, itertools.pairwise(readings))
    has_gap = any(map((-1).__ne__, gaps))
    done.set()
    thread.join()
    return not has_gap


@only_if(
    platform.machine() in ("x86_64", "AMD64", "aarch64") and getattr(sys, "_is_gil_enabled", lambda: True)()
)
def test_only_a_short_function_keeps_the_gil():
    hazards = cb.load(fixture("hazards"))
    assert keeps_the_gil(hazards.func("int add(int, int)"), 1, 2)
    assert keeps_the_gil(pickle.loads(pickle.dumps(hazards.func("int bump(void)"))))
    assert not keeps_the_gil(hazards.func("int add(int, int)", blocking=True), 1, 2)
    assert not keeps_the_gil(cb.load(fixture("hazards"), blocking=True).func("int add(int, int)"), 1, 2)
    assert not keeps_the_gil(hazards.func("int total(const char *, int)"), "abc", 3)
    assert not keeps_the_gil(hazards.func("int process_number(void)"))
    objects, header = fixture("objects"), f"{FIXTURES}/objects.h"
    lib = cb.load(objects, header=header)
    counter = lib.the_counter()
    assert keeps_the_gil(counter.next, 0)
    assert not keeps_the_gil(cb.load(objects, header=header, blocking=True).the_counter().next, 0)
    # Another object of the class has other code in that slot.
    table = lib.CounterVtbl(cb.cast("void *", hazards.func("int process_number(void)")))
    assert not keeps_the_gil(cb.addressof(lib.Counter(table)).next, 0)
