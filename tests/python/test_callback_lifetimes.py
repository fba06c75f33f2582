"""Callbacks in event loops, finalizers, C threads and the life of the process."""

import array
import gc
import os
import sys
import threading
import weakref

import pytest
from support import WINDOWS, only_if

import callbridge as cb


@only_if(not WINDOWS)
def test_an_error_is_printed_while_c_sleeps_and_raised_when_it_returns(script):
    done = script("""
        def fail(x):
            raise KeyError("wake up!")
        lib.catch_stderr()
        try:
            lib.call_and_sleep(fail)
        except KeyError as error:
            print(error, cb.string(lib.caught_stderr()))
    """)
    assert done.stdout.startswith("'wake up!' ")
    assert "in fail\n" in done.stdout
    assert done.stdout.count("KeyError: 'wake up!'") == 1


def test_a_skipped_function_runs_again_once_its_error_is_printed(script):
    done = script("""
        rounds = []
        def tick(number):
            rounds.append(number)
            lib.is_stopped = len(rounds) == 3
            raise KeyboardInterrupt(len(rounds))
        try:
            lib.run_loop(tick)
        except KeyboardInterrupt as error:
            print(error, rounds[1] > 1, rounds[2] - rounds[1])
    """)
    assert done.stdout == "1 True 1\n"
    assert [done.stderr.count(f"KeyboardInterrupt: {number}\n") for number in (1, 2, 3)] == [1, 1, 1]


def test_a_collected_function_is_reported_at_once_and_only_once(script):
    done = script("""
        def stop(number):
            print(number, file=sys.stderr)
            lib.is_stopped = number == 2
            return 0
        lib.keep(lambda x: 0)
        import gc; gc.collect()  # without the GIL, only the collector frees a module's functions
        try:
            lib.run_loop(stop)
        except cb.LifetimeError:
            print("raised")
    """)
    complaint, *rounds = done.stderr.splitlines()
    assert (done.stdout, rounds) == ("raised\n", ["0", "1", "2"])
    assert "given to keep()" in complaint
    assert "keep the function alive, or use callback()" in complaint


@pytest.mark.parametrize(
    "use", [lambda lib, callback: lib.apply(callback, 1), lambda _, callback: callback(1)]
)
def test_a_finalizer_can_use_its_objects_callback(lib, use):
    answers = []

    class Holder:
        def __init__(self):
            self.callback = cb.callback("int(int)", self.increment)

        def increment(self, x):
            return x + 1

        def __del__(self):
            answers.append(use(lib, self.callback))

    Holder()
    gc.collect()
    assert answers == [2]


@pytest.mark.parametrize("make", [type("Items", (list,), {}), lambda: type("Items", (array.array,), {})("i")])
def test_a_built_in_method_lives_as_long_as_its_object_and_does_not_keep_it(lib, make):
    items = make()
    items.own = items
    lib.func("keep", "void(void (*)(int))")(items.append)
    gc.collect()
    lib.call_kept(5)
    lib.keep(None)
    assert list(items) == [5]
    alive = weakref.ref(items)
    del items
    gc.collect()
    assert alive() is None


def test_a_c_thread_keeps_its_state_until_it_ends(lib):
    local, counters = threading.local(), []

    class Counter:
        count = 0

    def count(_):
        if not hasattr(local, "counter"):
            local.counter = Counter()
            counters.append(weakref.ref(local.counter))
        local.counter.count += 1
        return local.counter.count

    assert lib.apply_on_threads(count, 2, 4) == 3 * (1 + 2 + 3 + 4)
    assert lib.apply_on_thread(count, 0) == 1
    assert len(counters) == 4
    assert counters[-1]() is None


@pytest.mark.parametrize(
    ("function", "kilobytes"),
    [("apply", size) for size in (256, 512, 2048)]
    + [("apply_in_large_frame", size) for size in (2048, 2176, 2304)],
)
def test_endless_recursion_through_c_is_an_error_on_any_stack(script, function, kilobytes):
    done = script(f"""
        import threading
        def deeper(x):
            return lib.{function}(deeper, x + 1)
        def start():
            try:
                deeper(0)
            except RecursionError:
                print("refused", lib.apply(lambda x: lib.apply(abs, x), -3))
        sys.setrecursionlimit(1_000_000)
        threading.stack_size({kilobytes} << 10)
        thread = threading.Thread(target=start)
        thread.start()
        thread.join()
        lib.unload()
    """)
    assert (done.returncode, done.stdout) == (0, "refused 3\n")


ROUNDS = {
    "fresh texts": (1_000_000, "lib.ask_for_names(name, count)"),
    "fresh arrays": (200_000, "lib.ask_for_names(array, count)"),
    "reloading": (600, "for _ in range(count): again = cases(); again.apply(name_length, 1); again.unload()"),
    "loading again": (600, "for _ in range(count): cases().apply(name_length, 1)"),
}


@only_if(sys.platform == "linux")
@pytest.mark.parametrize("kind", ROUNDS)
def test_memory_stays_flat(script, kind):
    count, body = ROUNDS[kind]
    done = script(f"""
        import gc, itertools, mmap
        numbers = itertools.count()
        name = lambda _: f"name {{next(numbers)}}"
        array = lambda _: cb.new("char[]", name(0))
        name_length = lambda x: x
        def resident_after(count):
            {body}
            gc.collect()
            with open("/proc/self/statm") as statm:
                return int(statm.read().split()[1]) * mmap.PAGESIZE
        warm = resident_after({count} // 2)
        print(resident_after({count}) - warm)
    """)
    assert done.stderr == ""
    assert int(done.stdout) < 12_000_000  # one generation of results; keeping all takes over 40 MB


@only_if(hasattr(os, "fork"))
def test_a_forked_child_has_only_its_own_threads_uses(script):
    done = script("""
        import os, threading, time, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        other, outer, inner, own = cases(), cb.new("int"), cb.new("int"), cb.new("int")
        wait = lambda: other.rendezvous(2, inner)
        thread = threading.Thread(target=other.hold_while, args=(wait, outer))
        thread.start()
        while not lib.waiting:
            time.sleep(0.001)
        def fork():
            if os.fork() == 0:
                cb.free(outer), cb.free(inner), other.unload()
                try:
                    cb.free(own)
                except cb.LifetimeError:
                    print(lib.apply_on_threads(lambda x: 1, 2, 10), flush=True)
                os._exit(0)
        lib.hold_while(fork, own)
        print(os.wait()[1], lib.rendezvous(2, None))
    """)
    assert (done.stdout, done.stderr) == ("30\n0 True\n", "")


@only_if(sys.platform == "linux")
def test_a_first_callback_inside_atexit_outlives_the_interpreter(script):
    done = script("""
        import atexit
        c = cb.load("c")
        on_exit = c.func("int __cxa_atexit(void (*)(void *), void *, void *)")
        atexit.register(lambda: print(on_exit(cb.callback("void(void *)", print), None, None)))
    """)
    assert (done.returncode, done.stdout, done.stderr) == (0, "0\n", "")


@only_if(sys.version_info < (3, 12))
def test_a_subinterpreter_is_refused(script):
    done = script("""
        import _xxsubinterpreters as interpreters
        try:
            interpreters.run_string(interpreters.create(), "import callbridge")
        except interpreters.RunFailedError as error:
            print(error, lib.apply(lambda x: x, 7))
    """)
    assert "ImportError" in done.stdout
    assert done.stdout.endswith("subinterpreter: C can call back only into the main one 7\n")
