-- cb.luajit, and LuaJIT's own C data as arguments.
local cb = require "callbridge"
local support = require "support"

local same, raises, collect = support.same, support.raises, support.collect

local ffi = require "ffi"
ffi.cdef "typedef struct { const int *target; int tag; } item; struct node { double other; };"

local function load() return cb.luajit(support.CASES, { header = support.FIXTURES .. "/cases.h" }) end
local lib, checked, tests = load(), support.cases(), {}

function tests.calls_are_luajits_own_and_compiled()
  same(type(lib.negate) .. lib.echo_uint8(300) .. tostring(lib.echo_int64(5)), "cdata445LL")
  local ended = {}
  local function note(what) ended[what] = true end
  jit.attach(note, "trace")
  local sum = 0
  for i = 1, 1000 do sum = sum + lib.negate(i) end
  jit.attach(note)
  assert(sum == -500500 and ended.stop and not ended.abort)
end

function tests.types_constants_variables_and_macros()
  local p = ffi.new("point", 1, 2)
  lib.move_point(p, 1, 1)
  same(lib.add_points(p, lib.point(3, 4)).y + lib.BLUE + lib.WIDE_LARGE, 13 + 2 ^ 32)
  lib.origin.x, lib.last_answer = 9, 8
  same(checked.origin.x + checked.last_answer + lib.primes[1], 20)
  raises(function() return lib.negat end, "negate")
  local sqlite = cb.luajit("sqlite3", { header = "sqlite3.h" })
  same(ffi.string(sqlite.sqlite3_version), sqlite.SQLITE_VERSION) -- an array of no stated length
  local c = cb.luajit("c", { header = { "sys/stat.h", "errno.h", "stdio.h", "math.h", "stdint.h" } })
  local status = ffi.new "struct stat"
  assert(c.stat("/", status) == 0 and c.S_ISDIR(status.st_mode) and c.M_PI == math.pi and c.UINT64_MAX + 1 == 0)
  same(type(c.stdout) .. c.fileno(c.stdout), "cdata1")
  local text = ffi.new "char[32]"
  c.snprintf(text, 32, "%d %g %s %lld", 1, 2, "three", 4LL)
  same(ffi.string(text), "1 2 three 4")
end

function tests.what_luajit_would_get_wrong_goes_through_us()
  for _, name in ipairs { "mixed", "either", "packed", "floats", "single", "aligned", "large" } do
    local record = lib["make_" .. name](7)
    assert(ffi.istype(name, record) and record.x == 7 and ffi.sizeof(name) == cb.sizeof(checked(name)), name)
    same(lib["read_" .. name](1, record, 2), checked["read_" .. name](1, checked["make_" .. name](7), 2))
    same(lib["through_" .. name](function(own) return assert(ffi.istype(name, own)) and own end, 5), 5)
  end
  same(type(lib.make_packed) .. type(lib.make_mixed) .. lib.echo_long_double(0.5), "functioncdata0.5")
  same(lib.read_extended(1, lib.make_extended(7), 2), checked.read_extended(1, checked.make_extended(7), 2))
  same(lib.sum_variadic("id", 1, 2.5), 3.5)
end

function tests.an_inline_function_goes_through_us()
  local path = os.tmpname()
  local file = assert(io.open(path, "w"))
  assert(file:write "struct span { int from, to; };\n")
  assert(file:write "static inline int *far_end(struct span *s, int by) { s->to += by; return &s->to; }\n")
  file:close()
  local own = cb.luajit("c", { header = path })
  os.remove(path)
  local span = ffi.new("struct span", 1, 2)
  assert(ffi.istype("int *", own.far_end(span, 3)) and span.to == 5)
end

function tests.bit_fields_lie_as_the_compiler_has_them()
  local short = ffi.new("short_bits", 5, 70000)
  local view = checked:cast("short_bits *", short)
  same(view.low + view.high + ffi.sizeof "bits", 70005 + checked.size_of_bits)
  same(checked:cast("address_bits *", ffi.new("address_bits", { sign = -2 })).sign, -2)
end

function tests.types_are_shared_where_they_agree()
  local again = load()
  same(again.add_points(lib.point(1, 2), again.point(3, 4)).x + again.read_mixed(0, lib.make_mixed(0), 0) * 0, 4)
  assert(again.mixed == lib.mixed and again.packed == lib.packed)
  local target = ffi.new("int[1]", 6)
  same(lib.read_item(ffi.new("item[1]", { { target } }), 0), 6)
  same(ffi.sizeof "struct node" .. lib.node { value = 3 }.value, "83")
  local first, second = cb.luajit("z", { header = "zlib.h" }), cb.luajit("png", { header = { "zlib.h", "png.h" } })
  assert(first.z_stream == second.z_stream and first.crc32(0, "hello", 5) == 907060870)
  local stream = first.z_stream()
  same(first.deflateInit(stream, 6) + first.deflateEnd(stream), 0)
end

function tests.our_values_and_jobs_cross_over()
  local callback = checked:callback("unary", function(x) return x + 1 end)
  same(cb.start(lib.apply_on_thread, callback, 1):wait() + cb.start(lib.make_packed, 3):wait().x, 5)
  same(lib.sum_ints(lib(cb.new("int[2]", { 1, 2 })), 2), 3)
end

function tests.a_helper_takes_copies_and_is_never_compiled()
  local apart = cb.load(support.CASES, { header = support.FIXTURES .. "/cases.h", isolated = true })
  local values = ffi.new("double[2]", 1, 2)
  apart.scale(values, 2ULL, 3)
  same(values[1], 6)
  raises(function() lib(apart.static_squares()) end, "helper process")
  raises(function() cb.luajit(support.CASES, { isolated = true }) end, "only into this process")
  apart:unload()
end

function tests.c_data_passes_as_a_pointer()
  local numbers = ffi.new("int[?]", 3, 1, 2, 3)
  same(checked.sum_ints(numbers, 3) + checked.sum_ints(numbers + 1, 2), 11)
  same(checked.sum_ints(ffi.cast("void *", numbers), 1), 1)
  local shape = ffi.new "shape"
  checked.move_point(shape.corners[1], 4, 5)
  checked.move_point(shape.corners, 1, 1)
  same(shape.corners[1].y + shape.corners[0].x + checked.add_points(shape.corners[1], shape.corners[0]).x, 11)
  same(cb.string(ffi.cast("const char *", "text")) .. cb.bytes(ffi.new("uint8_t[2]", 65)), "textAA")
  same(cb.cast("int *", numbers)[2] + #cb.slice(numbers, 1) + checked.apply(ffi.cast("int (*)(int)", lib.negate), 1), 4)
  assert(checked.echo_pointer(ffi.new "int *") == nil and cb.string(ffi.new "char *") == nil)
  same(cb.address(numbers), tonumber(ffi.cast("uintptr_t", numbers)))
  same(cb.from_handle(cb.handle(numbers)), numbers)
end

function tests.c_data_is_checked_and_kept()
  raises(function() checked.sum_ints(ffi.new "double[2]", 2) end, "double")
  raises(function() checked.move_point(ffi.new "struct node", 0, 0) end, "node")
  raises(function() return cb.cast("int *", ffi.new "int[2]")[2] end, "out of bounds")
  raises(function() checked.echo_int32(ffi.typeof "int") end, "cdata")
  raises(function() checked.echo_uint8(300LL) end, "out of range")
  local is_collected = false
  local shape = checked.shape { values = ffi.gc(ffi.new("int[1]", 7), function() is_collected = true end) }
  collect()
  assert(shape.values[0] == 7 and not is_collected)
end

function tests.c_data_passes_as_a_number()
  same(checked.echo_int32(-5LL) + checked.echo_double(ffi.new("float", 0.5)) + cb.new("int[3]", { 7ULL })[0LL], 2.5)
  assert(checked.is_two_to_the_plus(0x8000000000000001ULL, 63, 1) and checked.echo_bool(ffi.new("bool", true)))
  same(checked.sum_variadic("dl", ffi.new("double", 2), 3LL), 5)
end

return tests
