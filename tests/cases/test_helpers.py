"""A library in a helper process: what is shared, what is copied, what is refused, and how it ends."""

from support import (
    BITS,
    HELPER,
    PYTHON,
    WINDOWS,
    collect,
    fixture,
    hazards,
    local_callback,
    local_cast,
    local_new,
    only_if,
    part,
    raises,
)

import callbridge as cb

lib = hazards()


def test_each_isolated_library_has_its_own_state():
    first, second = hazards(), hazards()
    assert [first.bump(), first.bump(), second.bump(), first.counter, second.counter] == [1, 2, 1, 2, 1]
    assert first.process_number() != second.process_number()


def test_a_library_joins_anothers_helper():
    first = hazards()
    second = cb.load(fixture("hazards"), isolated=first)
    assert [first.bump(), second.func("int bump(void)")()] == [1, 2]
    second.func("void release(void *)")(first.allocate(8))


def test_bad_options_are_refused():
    with raises(TypeError, "isolated", "a boolean"):
        cb.load(fixture("hazards"), isolated="yes")
    with raises(ValueError, "timeout", "above zero"):
        cb.load(fixture("hazards"), timeout=0)
    with raises(ValueError, "needs a helper"):
        cb.load(fixture("hazards"), timeout=1, isolated=False)


@only_if(HELPER == "")
def test_a_library_of_this_process_has_no_helper_to_join():
    with raises(ValueError, "no helper"):
        cb.load(fixture("hazards"), isolated=cb.load(fixture("registers")))


def test_the_scripts_memory_is_copied_in_and_back():
    room = local_new("unsigned char[6]", [1, 2, 3, 4, 5, 6])
    lib.fill(room + 2, 2, 9)
    lib.fill(part(room, 5, 6), 1, 7)
    assert [list(room), lib.total(room, 6)] == [[1, 2, 9, 9, 5, 7], 33]
    assert lib.sum_tight(local_new("struct { int32_t a, b; }", [2, 3])) == 5


def test_arguments_that_overlap_share_a_copy():
    text = local_new("char[]", "abcdef")
    lib.shift(text + 1, text, 4)
    assert [cb.string(text), lib.distance(text, text + 7)] == ["aabcdf", 7]


def test_a_result_that_points_into_a_copy_points_into_the_original():
    text = local_new("char[]", "abcdef")
    found = lib.find(text, 99)
    found[0] = 88
    assert [cb.string(text), found - text, cb.string(lib.find(found, 101))] == ["abXdef", 2, "ef"]
    assert cb.string(lib.find("one two", 116)) == "two"


def test_a_stored_pointer_into_a_string_outlasts_the_call():
    rest = lib.new("const char *")
    lib.split("one two", rest)
    collect()
    lib.total("something else", 3)
    assert cb.string(rest.value) == "two"


def test_c_may_keep_shared_memory():
    number = lib.new("int", 5)
    lib.keep(number)
    number.value = 6
    assert [lib.read_kept(), lib.kept()[0], lib.kept() == cb.addressof(number)] == [6, 6, True]


def test_a_copy_that_c_keeps_is_an_error():
    for given in [local_new("int", 5), "text", cb.cast("char *", "text")]:
        own = hazards()
        own.keep(given)
        with raises(cb.LifetimeError, "argument 1 of keep()", "lib.new"):
            own.kept()[0]
        with raises(cb.CrashError, "read_kept", "C kept a pointer", "argument 1 of keep()", "lib.new"):
            own.read_kept()


def test_an_overrun_of_a_copy_names_the_argument():
    for size in [1, 3, 16, 100, 4096, 5000]:
        own, room = hazards(), local_new("unsigned char[]", size)
        with raises(cb.CallError, "past the end", "argument 1", "fill"):
            own.fill(room, size + 1, 7)
        assert room[0] == 0
    with raises(cb.CrashError, "past the end of argument 1 of total()", "100 bytes"):
        hazards().total(local_new("unsigned char[100]"), 1000)


def test_a_change_behind_a_copy_is_an_error():
    number = local_new("int", 1)

    def change(pointer):
        number.value = 2
        return cb.cast("int *", pointer)[0]

    with raises(ValueError, "argument 2", "changed it during the call", "lib.new"):
        lib.call_with(change, number)
    assert number.value == 2


def test_a_callback_reaches_a_copy_through_its_argument():
    number = local_new("int", 1)

    def change(pointer):
        cb.cast("int *", pointer)[0] = 8
        with raises(IndexError, "argument 2 of call_with()"):
            cb.cast("int *", pointer)[1]
        return 0

    lib.call_with(change, number)
    assert number.value == 8


def test_a_pointer_of_another_process_is_refused():
    other = hazards()
    theirs = other.allocate(8)
    for given in [theirs, other.add, local_cast("void *", 0x12345678)]:
        with raises(ValueError, "another process", "lib.new"):
            lib.keep(given)
    with raises(ValueError, "another process"):
        lib.new("void *", theirs)
    with raises(ValueError, "another process"):
        lib.release(lib.cast("void *", theirs))
    with raises(ValueError, "another process"):
        lib.func("allocate", free=other.release)
    assert lib.cast("void *", cb.address(theirs)) != theirs


@only_if(HELPER == "")
def test_this_process_refuses_a_helpers_pointers_and_takes_what_it_shares():
    here = cb.load(fixture("hazards"))
    here.declare("int total(const unsigned char *, int); void keep(void *);")
    with raises(ValueError, "another process"):
        here.keep(lib.allocate(8))
    with raises(ValueError, "another process"):
        local_new("void *", lib.allocate(8))
    with raises(ValueError, "holds pointers"):
        here.keep(lib.new("job"))
    assert here.total(lib.new("unsigned char[]", [1, 2]), 2) == 3


def test_small_numbers_are_pointers_of_every_process():
    lib.keep(local_cast("void *", -1))
    assert lib.kept() == local_cast("void *", -1)
    assert lib.kept() == lib.cast("void *", -1)


def test_the_scripts_memory_may_hold_no_pointers():
    with raises(ValueError, "holds pointers", "lib.new"):
        lib.split("a b", local_new("const char *"))
    with raises(ValueError, "lib.new"):
        lib.jobs[0].name = local_new("char[]", "text")
    with raises(ValueError, "lib.new"):
        lib.cast("job *", local_new("char[64]"))


@only_if(BITS == 32 and HELPER != "")
def test_memory_whose_layout_differs_is_refused():
    with raises(TypeError, "layout differs", "lib.new"):
        lib.func("void keep(size_t *)")(local_new("size_t"))
    with raises(TypeError, "lib.new"):
        lib.new(cb.typeof(local_new("struct { char *name; }")))
    with raises(OverflowError, "does not fit"):
        lib.cast("void *", 2**40)
    if not WINDOWS:
        with raises(TypeError, "layout differs", "lib.new"):
            lib.sum_loose(local_new("struct { int32_t a; int64_t b; }"))


def test_a_bad_pointer_is_an_error_and_no_crash():
    wild = lib.cast("char *", 0x11000)
    if not WINDOWS:
        with raises(ValueError, "cannot read"):
            wild[0]
        with raises(ValueError, "cannot read"):
            cb.string(wild)
    with raises(ValueError, "cannot write"):
        lib.cast("char *", lib.add)[0] = 0
    assert lib.add(1, 2) == 3


def test_cs_own_memory_is_read_and_written_at_any_size():
    block = cb.cast("unsigned char *", lib.allocate(3000001))
    lib.fill(block, 3000000, 1)
    block[2999999] = 3
    assert [len(cb.bytes(block, 3000000)), len(cb.bytes(block)), lib.total(block, 3000000)] == [
        3000000,
        3000000,
        3000002,
    ]
    lib.release(block)


def test_a_variable_keeps_what_is_stored_in_it():
    def twice(x):
        return 2 * x

    for i in range(3000):
        lib.jobs[i % 4] = {"name": f"job {i}", "run": twice}
    collect()
    churned = lib.new("char[]", "something that is long enough to reuse the memory")
    assert [lib.run_job(0), cb.string(lib.jobs[1].name), churned[0]] == [16, "job 2997", 115]


def test_a_callback_of_this_process_serves_a_helper():
    doubled = local_callback("size_t(size_t)", lambda x: 2 * x)
    assert [lib.call_back_sized(doubled, 21), hazards().call_back_sized(doubled, 4), doubled(1)] == [42, 8, 2]
    cb.free(doubled)
    with raises(cb.LifetimeError, "freed"):
        lib.call_back_sized(doubled, 1)
    with raises(TypeError, "expected"):
        lib.call_back(local_callback("double(double)", lambda x: x), 1)


def test_a_handle_goes_there_and_back():
    subject = [7]
    handle = cb.handle(subject)
    assert lib.call_with(lambda pointer: len(cb.from_handle(pointer)), handle) == 1
    lib.keep(handle)
    assert lib.kept() == handle


def test_a_callback_calls_on_the_thread_that_called_it():
    assert lib.call_back(lambda _: lib.thread_number(), 0) == lib.thread_number()
    assert lib.call_on_threads(lambda _: lib.own_count(), 3, 4) == 30


def test_a_crash_names_the_function_and_the_place():
    own = hazards()
    shared, theirs = own.new("int[]", [1, 2]), cb.cast("int *", own.allocate(4))
    guarded = cb.gc(own.allocate(4), own.release)
    with raises(cb.CrashError, "crash()", "hazards.", "+0x", "touching address 0x123"):
        own.crash()
    with raises(cb.LifetimeError, "closed", "load it again"):
        own.add(1, 2)
    with raises(cb.LifetimeError, "closed"):
        theirs[0]
    with raises(cb.LifetimeError, "closed"):
        str(own.counter)
    with raises(cb.LifetimeError, "closed"):
        own.func("int bump(void)")
    cb.free(guarded)
    assert [list(shared), own.unload(), hazards().bump()] == [[1, 2], True, 1]


def test_each_way_to_die_is_told():
    with raises(cb.CrashError, "leave()", "exited with status 7"):
        hazards().leave(7)
    with raises(cb.CrashError, "leave_thread()", WINDOWS and "ended the thread" or "the helper process"):
        hazards().leave_thread()
    with raises(cb.CrashError, "dig()", "stack overflow"):
        hazards().dig(0)
    if WINDOWS:
        with raises(cb.CrashError, "give_up()", "status 3"):
            hazards().give_up()
        with raises(cb.CrashError, "access violation (0xc0000005)"):
            hazards().crash()
    if not WINDOWS:
        with raises(cb.CrashError, "give_up()", "SIGABRT"):
            hazards().give_up()
        with raises(cb.CrashError, "SIGSEGV"):
            hazards().crash()


def test_a_crash_on_another_thread_ends_the_running_call():
    own = hazards()
    hang = own.hang
    with raises(cb.CrashError, "hang()", "on another thread", "0x123"):
        own.crash_on_thread(1000)
        hang()


def test_a_timeout_ends_a_hung_call():
    own = cb.load(fixture("hazards"), isolated=True, timeout=1.5)
    with raises(TimeoutError, "hang()", "more than 1.5s"):
        own.func("void hang(void)")()
    with raises(cb.LifetimeError, "more than 1.5s"):
        own.func("int bump(void)")


def test_unloading_the_last_library_ends_its_helper():
    own = hazards()
    theirs = cb.cast("int *", own.allocate(4))
    assert own.unload()
    with raises(cb.LifetimeError, "has exited"):
        theirs[0]


@only_if(PYTHON)
def test_the_errors_have_their_kinds():
    assert issubclass(cb.CrashError, cb.CallError)
    assert issubclass(cb.CallTimeoutError, cb.CallError)
