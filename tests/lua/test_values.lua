-- What is particular to Lua's values: wide integers, tables, options, iteration and errors.
local cb = require "callbridge"
local support = require "support"

local same, raises, lib, tests = support.same, support.raises, support.cases(), {}
local unpack = table.unpack or unpack
local largest = cb.cast("uint64_t", -1)

local function digits(number)
  return type(number) == "number" and not math.type and ("%.0f"):format(number) or tostring(number)
end

function tests.wide_integers_compute_exactly()
  same(digits(largest - 1), "18446744073709551614")
  same(digits(largest + 1), "18446744073709551616")
  same(digits(1 - largest), "-18446744073709551614")
  same(digits(largest * largest), "340282366920938463426481119284349108225")
  same(digits(largest / 3), "6148914691236517205")
  same(digits(-largest), "-18446744073709551615")
  same(digits(largest ^ 1), "18446744073709551615")
  same(largest % 10, 5)
  same(largest % -10, -5)
  same(-largest % 10, 5)
  same(largest - (largest - 7), 7)
  same(largest / 2, 2 ^ 63)
  same(largest * 0.5, 2 ^ 63)
  raises(function() return largest * largest * 2 end, "out of range")
  raises(function() return largest % 0 end, "division by zero")
  raises(function() return largest + "1" end, "expected a number")
  raises(function() return lib.echo_uint64(largest + 1) end, "18446744073709551616")
end

function tests.wide_integers_compare_and_concatenate()
  assert(largest == lib.two_to_the_plus(64, -1) and largest ~= largest - 1)
  assert(largest - 1 < largest and largest <= largest and -largest < largest)
  assert(largest ~= cb.new "int")
  same("id " .. largest .. 0, "id 184467440737095516150")
  raises(function() return "p" .. cb.new "int[1]" end, "cannot concatenate", "int[1]")
  if support.VERSION >= 5.2 then assert(0 < largest and largest < 2 ^ 64 and -largest <= 0.5) end
end

if support.VERSION >= 5.3 then
  function tests.wide_integers_have_bits()
    local function computed(code) return digits(support.evaluate("local n = ... return " .. code, largest)) end
    same(computed "n >> 60", "15")
    same(computed "n << 63", "9223372036854775808")
    same(computed "n << 64", "0")
    same(computed "n & 0xFF", "255")
    same(computed "n ~ 1 | 0", "18446744073709551614")
    same(computed "~n", "0")
    same(computed "n // -2", "-9223372036854775808")
    raises(function() computed "n & 0.5" end, "integers")
  end
end

function tests.a_table_with_stray_keys_is_no_list()
  raises(function() cb.new("int[2]", { [0] = 1, 2 }) end, "keys other than")
  raises(function() cb.new("int[2]", { 1, 2, extra = 3 }) end, "keys other than")
  raises(function() lib.point { 1, y = 2 } end, "field's name")
  raises(function() cb.new("int[3]", { 1, nil, 3 }) end, "[1]", "nil")
  same(cb.string(cb.new("const char *[]", { nil, "second" })[1]), "second")
  same(#cb.new("int[]", { [3] = 3, [2] = 2, [1] = 1 }), 3)
end

function tests.long_and_deep_initialisers_have_room()
  local names, nested = {}, 7
  for i = 1, 10000 do names[i] = { name = "shape " .. i } end
  local shapes = lib:new("shape[]", names)
  local copy = lib:new("shape[]", shapes)
  same(cb.string(copy[9999].name), "shape 10000")
  for _ = 1, 40 do nested = { nested } end
  same(cb.cast("int *", cb.new("int" .. ("[1]"):rep(40), nested))[0], 7)
  local words = {}
  for i = 1, 100 do words[i] = "w" end
  same(lib.sum_variadic(("s"):rep(100), unpack(words)), 100)
end

function tests.a_pointer_that_is_read_again_is_the_one_that_is_stored_now()
  local holder = lib.node()
  for value = 1, 50 do
    holder.next = lib.node { value = value }
    local first, again = holder.next, holder.next
    holder.next = nil
    collectgarbage()
    same(first.value + again.value, 2 * value)
    same(holder.next, nil)
  end
  local ffi, ended = require "callbridge.ffi", 0
  holder.next = lib.node()
  ffi.gc(holder.next, function() ended = ended + 1 end)
  local kept = holder.next
  collectgarbage()
  same(ended, 1)
  same(kept.value, 0)
end

function tests.options_are_checked()
  raises(function() cb.load(support.CASES, { headers = "cases.h" }) end, "'headers'", "did you mean 'header'")
  raises(function() lib:func("negate", { colour = 1 }) end, "'colour'", "fails_on")
  raises(function() cb.load(support.CASES, { global_symbols = 1 }) end, "'global_symbols'", "boolean")
  raises(function() cb.load(support.CASES, "cases.h") end, "table of options")
  raises(function() cb.map(lib.negate, { 1 }, { into = 1 }) end, "'into'")
  raises(function() cb.new("int[2]", 1, 2) end, "too many arguments", "new(type, init)")
  raises(function() lib.func "int negate(int)" end, "':'")
  local defined = cb.load(support.CASES, { defines = { A = true, B = 7, C = 0.5, D = '"d"' } })
  same(table.concat({ defined.A, defined.B, defined.C, defined.D }, " "), "1 7 0.5 d")
end

function tests.iteration()
  for _, each in ipairs { cb.pairs, support.VERSION >= 5.2 and pairs or nil } do
    local seen, names = {}, {}
    for index, value in each(cb.new("int[]", { 5, 6 })) do seen[#seen + 1] = index .. "=" .. value end
    for name, value in each(lib.point(7, 8)) do seen[#seen + 1] = name .. "=" .. value end
    same(table.concat(seen, " "), "0=5 1=6 x=7 y=8")
    for name, value in each(lib) do names[name] = value end
    same(names.negate(names.BLUE), -6)
    raises(function() each(lib.static_squares()) end, "no known length")
  end
end

function tests.slices_and_buffers_share_memory()
  local numbers = cb.new("uint16_t[]", { 1, 2, 3, 4 })
  local middle = cb.slice(numbers, 1, 3)
  middle[1], cb.buffer(numbers)[0] = 30, 10
  same(#middle .. " " .. #cb.buffer(numbers) .. " " .. numbers[0] .. " " .. numbers[2], "2 8 10 30")
  raises(function() return middle[2] end, "out of bounds")
  same(cb.slice(lib.static_squares(), 0, 5)[4], 16)
end

function tests.descriptions()
  same(tostring(lib.point(1, 2)), "<point {x=1, y=2}>")
  assert(cb.describe(lib.negate):find "^int negate%(int x%)")
  same(cb.describe(lib.point), "point")
  same(cb.describe(lib), tostring(lib))
  raises(function() cb.describe(print) end, "got function")
  same(cb.diagnose(lib).would_load, true)
end

function tests.the_annotations_list_every_name()
  for module, file in pairs { callbridge = "callbridge.lua", ["callbridge.ffi"] = "callbridge/ffi.lua" } do
    local source = assert(io.open("lua/types/" .. file))
    local text = source:read "*a"
    source:close()
    for name in pairs(require(module)) do
      assert(text:find("function cb." .. name .. "(", 1, true) or text:find("@field " .. name .. " ", 1, true), name)
    end
  end
end

function tests.declaring_more_is_seen_at_once()
  local own = support.cases()
  same(own.GREEN, 5)
  own:declare "#define GREEN 50"
  same(own.GREEN, 50)
  raises(function() own.negate = print end, "'negate'", "not a variable")
end

function tests.foreign_userdata_is_refused()
  raises(function() lib.echo_pointer(lib) end, "got library")
  raises(function() lib.echo_pointer(coroutine.create(function() end)) end, "got thread")
  local file = assert(io.open(support.FIXTURES .. "/cases.h"))
  assert(lib.echo_pointer(file) ~= nil)
  file:close()
  raises(function() lib.echo_pointer(file) end, "got userdata")
  same(getmetatable(cb.new "int"), "C data")
end

function tests.errors_are_strings_with_a_position()
  raises(function() local _ = lib.negate "1" end, "test_values.lua:", "negate() argument 1")
end

function tests.a_callbacks_error_value_is_raised_unchanged()
  for _, value in ipairs { {}, "bytes \255\0", false, lib.point() } do
    local function fail() error(value, 0) end
    assert(rawequal(select(2, pcall(lib.apply, fail, 0)), value))
    assert(rawequal(select(2, pcall(lib.apply_on_thread, fail, 0)), value))
  end
end

function tests.callbacks_and_coroutines()
  local made = coroutine.wrap(function() return cb.callback("int(int)", function(x) return x + 1 end) end)()
  support.collect()
  same(lib.apply(made, 1), 2)
  same(coroutine.wrap(function() return lib.apply(made, 2) end)(), 3)
  raises(coroutine.wrap(function() lib.apply(function() coroutine.yield() end, 0) end), "yield")
  same(lib.apply(made, 3), 4)
end

function tests.endless_recursion_through_c_is_an_error()
  for _, apply in ipairs { lib.apply, lib.apply_in_large_frame } do
    local function again(x) return apply(again, x) end
    -- Lua's own limit may come before ours.
    local _, message = pcall(again, 0)
    assert(message:find "stack overflow" or message:find "nested too deeply", message)
  end
end

if support.VERSION >= 5.4 then
  function tests.to_be_closed_variables()
    local memory, own = cb.new "int[4]", support.cases()
    support.evaluate("local a <close>, _ = ...; local b <close> = select(2, ...)", memory, own)
    raises(function() return memory[0] end, "freed")
    raises(function() return own.negate(1) end, "unloaded")
    support.evaluate("local again <close> = ...", memory)
  end
end

support.run("values", tests)
