"""What pointers keep alive, and what they let go. test_model.py tries the same at random."""

from support import LIBC, LINUX, cases, collect, fixture, only_if, part, raises, unloadable

import callbridge as cb

lib = cases()
c = cb.load(LIBC)


def counted(number):
    if number == 0:
        collect()  # An earlier case's garbage must not be counted.
    return cb.gc(lib.make_counted(number), lib.destroy_counted)


def churn():
    """Gives whatever was freed to someone else."""
    collect()
    junk = []
    for size in range(120):
        junk.append(cb.new("unsigned char[]", size + 1))
        junk.append(cb.new("char[]", f"junk {size} junk"))
        junk.append(f"{size} junk junk junk")
    return junk


def count_destroyed(count):
    collect()
    total = 0
    for number in range(count):
        total = total + lib.times_destroyed[number]
    return total


def test_a_link_follows_a_sorted_pointer():
    sort = c.func("void qsort(void *, size_t, size_t, int (*)(const char *const *, const char *const *))")

    def by_first_letter(a, b):
        return a[0][0] - b[0][0]

    def smallest():
        words = cb.new("const char *[]", ["pear", "kiwi", "date"])
        sort(words, 3, cb.sizeof("char *"), by_first_letter)
        return words[0]

    word = smallest()
    churn()
    assert cb.string(word) == "date"


def test_a_copy_keeps_the_pointers_that_c_moved():
    def first_two():
        items = lib.new("item[]", [[counted(0)], [counted(1)], [counted(2)]])
        lib.rotate_items(items, 3)
        return lib.new("item[]", part(items, 0, 2))

    items = first_two()
    collect()
    assert lib.times_destroyed[0] == 1
    assert [lib.read_item(items, 0), lib.read_item(items, 1), count_destroyed(3)] == [1, 2, 1]


def test_a_target_lives_while_any_field_points_to_it():
    items = lib.new("item[2]")
    items[0].target = counted(0)
    lib.move_item(items, 1, items, 0)
    items[0].target = None
    assert [count_destroyed(1), lib.read_item(items, 1)] == [0, 0]
    items[1].target = None
    assert count_destroyed(1) == 1


def test_c_may_advance_through_a_target_of_unknown_size():
    items = lib.new("item[2]")
    items[0].target = counted(0)
    lib.advance_item(items, 0)
    for number in range(20):
        items[1].target = [number]
    assert [count_destroyed(1), lib.read_item(items, 0)] == [0, 1]


def test_a_packed_pointer_is_a_link_too():
    lib.declare("typedef struct __attribute__((packed)) { char tag; int *p; } tight;")
    items = lib.new("tight[3]")
    items[1].p = counted(0)
    items[2] = items[1]
    for number in range(20):
        items[1].p = cb.new("int[1]", [number])
    assert [count_destroyed(1), items[2].p[3]] == [0, 3]


def test_clearing_a_large_array_lets_everything_go():
    items = lib.new("item[20000]")
    for number in range(250):
        items[80 * number].target = counted(number)
    items[0].target = None
    assert count_destroyed(250) == 1
    for index in range(20000):
        items[index].target = None
    assert count_destroyed(250) == 250


def test_replacing_a_pointer_holds_on_to_little():
    def in_a_callback(items, store):
        lib.use_items(items, store, 250)

    def after_c_overwrote_it(items, store):
        for _ in range(250):
            store()
            lib.clear_item(items, 0)

    def between_copies(items, store):
        for _ in range(250):
            items[1] = items[0]
            store()

    def check(pattern, length):
        items, made = lib.new("item[]", length), []

        def store():
            items[0].target = counted(len(made))
            made.append(True)

        pattern(items, store)
        assert count_destroyed(250) > 225

    for length in [2, 1000]:
        for pattern in [in_a_callback, after_c_overwrote_it, between_copies]:
            check(pattern, length)
            assert count_destroyed(250) == 250


def test_a_running_call_keeps_what_it_was_given():
    items = lib.new("item[1]", [[counted(0)]])

    def replace():
        items[0].target = [1]
        collect()

    assert lib.read_item_after(items, replace, 30) == 0
    items[0].target = None
    assert count_destroyed(1) == 1


def test_a_store_through_an_alias_belongs_to_the_owner():
    owner = lib.shape()
    cb.gc(owner, lambda p: None).name = "kept by the owner"
    churn()
    assert cb.string(owner.name) == "kept by the owner"


def test_a_pointer_that_c_stores_into_an_argument_keeps_it():
    rest = cb.new("const char *")
    for number in range(40):
        lib.skip_word(f"{number} rest of it", rest)
    churn()
    assert cb.string(rest.value) == "rest of it"
    item = lib.func("void point_item_at(out item *, int, const int *)")(0, [5, 6])
    churn()
    assert item.target[1] == 6


def test_a_pointer_into_its_own_memory_keeps_that():
    def circle():
        items = lib.new("item[1]", [[None, 7]])
        lib.point_item_at(items, 0, cb.cast("int *", cb.addressof(items[0], "tag")))
        return items[0].target

    tag = circle()
    churn()
    assert tag[0] == 7
    with raises(IndexError, "out of bounds"):
        tag[2]


def test_mapped_results_keep_the_columns():
    for wrap in [lambda words: words, lambda words: cb.new("const char *[]", words)]:
        values = cb.map(lib.find, wrap(["a=first", "b=second"]), 61)
        churn()
        assert [cb.string(values[0]), cb.string(values[1])] == ["=first", "=second"]


def test_c_may_keep_a_string_that_the_script_keeps():
    text = f"NAME={len([1, 2])}"
    lib.remember_text(text)
    churn()
    assert cb.string(lib.remembered_text()) == "NAME=2"
    assert cb.address(lib.remembered_text()) == cb.address(cb.cast("const char *", text))


def test_a_write_to_a_string_is_undone():
    text = "quiet please"
    for shout in [lib.shout, lambda text: lib.shout_variadic(0, text)]:
        for given in [text, cb.cast("char *", text), cb.cast("char *", text) + 6]:
            with raises(TypeError, "immutable"):
                shout(given)
            assert [cb.new("char[]", text)[0], cb.new("char[]", text)[6]] == [113, 112]
    with raises(TypeError, "immutable"):
        c.func("char *strcpy(char *, const char *)")("", "longer than the string")
    assert lib.length_without_const("") == 0


def test_nothing_reaches_into_an_unloaded_library():
    other = unloadable()
    number, text, twice = cb.cast("char *", other.get_answer()), other.get_text(), other.get_twice()
    bound, node = cb.func(twice, "int(int)"), lib.node(None, twice)
    by_address, guarded = cb.func(cb.address(twice), "int(int)"), cb.gc(other.get_answer(), lambda p: None)
    address = cb.address(number)
    assert [number[0], bound(1), by_address(2), node.visit(3)] == [42, 2, 4, 6]
    assert other.unload()
    again = unloadable()
    for use in [
        lambda: number[0],
        lambda: guarded[0],
        lambda: cb.cast("int *", address)[0],
        lambda: cb.string(text),
        lambda: lib.length(text),
        lambda: lib.echo_pointer(number),
        lambda: twice(1),
        lambda: bound(1),
        lambda: by_address(1),
        lambda: node.visit(1),
        lambda: cb.func(node.visit, "int(int)"),
    ]:
        with raises(cb.LifetimeError, "unloaded"):
            use()
    assert again.get_answer()[0] == 42
    assert again.unload()


def test_a_call_through_any_pointer_keeps_its_library():
    other = unloadable()
    address = cb.address(other.func("int run(void *)"))
    for run in [cb.cast("int (*)(int (*)(void))", address), cb.func(address, "int(int (*)(void))")]:
        with raises(cb.LifetimeError, "in use"):
            run(lambda: other.unload())
    assert other.unload()


def test_unloading_ends_the_functions_of_an_earlier_load():
    def bind():
        return unloadable().get_answer

    get_answer = bind()
    collect()
    assert unloadable().unload()
    with raises(cb.LifetimeError, "unloaded"):
        get_answer()


def test_unloading_lets_go_of_what_variables_held():
    other = unloadable()
    other.var("name", "int *").value = counted(0)
    assert [count_destroyed(1), other.var("name", "int *").value[1]] == [0, 1]
    assert other.unload()
    assert count_destroyed(1) == 1


@only_if(LINUX)
def test_each_thread_reaches_its_own_variable():
    other = cb.load(fixture("unloadable"))
    other.declare("extern __thread int own_number, own_numbers[3]; int read_own_number(void);")
    numbers, text, made = other.own_numbers, other.var("own_text", "const char *"), []

    def on_another_thread(number):
        assert [other.own_number, numbers[2], text.value is None] == [5, 3, True]
        made.append(other.var("own_number"))
        other.own_number, numbers[2], text.value = number, number, "another's"
        return other.read_own_number() + lib.sum_ints(numbers, 3)

    other.own_number, numbers[2], text.value = 9, 10, "mine"
    for number in [100, 200]:
        assert lib.apply_on_thread(on_another_thread, number) == 2 * number + 3
    churn()
    for variable in made:
        assert variable.value == 9
    assert [numbers[2], cb.string(text.value)] == [10, "mine"]
    with raises(IndexError, "out of bounds"):
        (numbers + 1)[2]
    assert other.unload()
    with raises(cb.LifetimeError, "unloaded"):
        numbers[0]


def test_an_inner_flexible_array_has_no_room():
    lib.declare("struct outer { flexible head; char tail[]; };")
    with raises(IndexError, "head", "do not fit"):
        lib.new("struct outer", {"tail": 1000, "head": {"items": [1, 2, 3]}})


def test_an_endless_initialiser_is_an_error():
    lib.declare("struct chain { const struct chain *next; int value; };")
    cycle, nested, deep, short = {}, [], None, None
    cycle["next"] = cycle
    nested.append(nested)
    for value in range(5000):
        deep = {"next": deep, "value": value}
    for value in range(50):
        short = [short, value]
    for init in [cycle, nested, deep]:
        with raises(RecursionError, "nested too deeply"):
            lib.new("struct chain", init)
    assert lib.new("struct chain", {"next": {"next": {"value": 3}}}).next.next.value == 3


def test_array_types_of_many_lengths_all_work():
    other = cases()
    for length in range(1100):
        assert cb.sizeof(other.type(f"point[2][{length + 1}]")) == 16 * (length + 1)
    row = other.new("point[2][1200]")[1]
    collect()
    row[1199].y = 7
    lib.move_point(row + 1199, 1, 1)
    assert [len(row), row[1199].y, str(cb.typeof(row))] == [1200, 8, "point[1200]"]


def test_a_handle_passes_any_object_through_c():
    state = {"count": 41}

    def increment(user_data):
        return cb.from_handle(user_data)["count"] + 1

    assert lib.apply_to_user_data(increment, cb.handle(state)) == 42
    assert cb.from_handle(cb.handle(state)) is state


def test_a_handle_lives_as_long_as_memory_that_holds_it():
    box = cb.new("void *", cb.handle({"counted": counted(0)}))
    address = cb.address(box.value)
    assert [count_destroyed(1), cb.from_handle(cb.cast("void *", address))["counted"][2]] == [0, 2]
    box.value = None
    assert count_destroyed(1) == 1
    with raises(cb.LifetimeError, "no live handle"):
        cb.from_handle(cb.cast("void *", address))


def test_only_a_live_handle_gives_an_object():
    handle = cb.handle("text")
    copy = cb.cast("void *", cb.address(handle))
    with raises(IndexError, "out of bounds"):
        cb.cast("char *", handle)[0]
    cb.free(handle)
    for pointer in [copy, cb.cast("void *", 12345), cb.new("int[1]") + 0]:
        with raises(cb.LifetimeError, "no live handle"):
            cb.from_handle(pointer)
    with raises(cb.LifetimeError, "freed"):
        cb.from_handle(handle)
    with raises(TypeError, "handle()"):
        cb.from_handle("text")


def test_type_text_is_read_in_a_library():
    points = lib.new("point[1]", [[1, 2]])
    assert lib.cast("point *", cb.cast("void *", cb.address(points))).y == 2
    assert cb.cast("struct point *", lib.echo_pointer(points)).y == 2
    assert lib.apply(lib.callback("unary", lambda x: x + 1), 1) == 2


def test_a_declared_name_wins_over_cast_and_callback():
    other = cases()
    assert other.cast("int", 1.5) == 1
    other.declare("enum { cast = 3, callback };")
    assert [other.cast, other.callback] == [3, 4]
