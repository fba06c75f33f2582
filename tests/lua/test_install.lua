-- `install`: LuaJIT's rules in the files that are loaded afterwards, and what holds in the file that calls it.
local support = require "support"

local same, raises = support.same, support.raises

if jit then return support.run("LuaJIT's rules on LuaJIT", require "luajit.rules") end

local ffi, next_before = require "callbridge.ffi", next
assert(ffi.install() == ffi.install() and next == next_before)
package.loaded["callbridge.ffi"] = nil
require "callbridge.ffi".install()
support.run("LuaJIT's rules", require "luajit.rules")

local tests, lib = {}, ffi.load(support.CASES)

function tests.a_pointer_cast_to_an_integer_compares_with_numbers()
  local aligned = ffi.new "__attribute__((aligned(64))) char[128]"
  local address = ffi.cast("uintptr_t", aligned + 3)
  assert(ffi.cast("intptr_t", ffi.cast("void *", -1)) == -1 and ffi.cast("long", nil) == 0)
  assert(address % 64 == 3 and bit.band(address, 63) == 3 and address - ffi.cast("uintptr_t", aligned) == 3)
  assert(ffi.cast("char *", bit.band(address + 63, bit.bnot(63))) == aligned + 64)
end

function tests.a_wide_result_is_plain_unless_a_double_would_round_it()
  same(lib.echo_int64(5), 5)
  local large = lib.echo_int64(ffi.new("int64_t", 2 ^ 53) + 1)
  assert(ffi.istype("int64_t", large))
  same(tostring(large) .. ("%x"):format(large), "9007199254740993LL20000000000001")
end

function tests.files_are_translated_however_they_are_loaded()
  local path = os.tmpname()
  local file = assert(io.open(path, "wb"))
  assert(file:write "#!/usr/bin/env luajit\nlocal same = 1LL == 1\n(function() end)()\n")
  assert(file:write "if ... == 1 then error 'here' end return same")
  file:close()
  assert(dofile(path) == true and loadfile(path)() == true)
  raises(function() loadfile(path)(1) end, ":4: here")
  local before = package.path
  package.path = path
  assert(require "anything" == true)
  package.path = before
  os.remove(path)
  raises(function() dofile(path) end, "cannot open")
  raises(function() require "nowhere" end, "module 'nowhere' not found")
  local pieces = { "LL", "return 4" }
  same(tostring(load(function() return table.remove(pieces) end)()), "4LL")
  same(load(string.dump(function() return 5 end))(), 5)
  same(load("return x", "=own", "t", { x = 6 })(), 6)
  same(load("return 1", "=own", "b"), nil)
end

function tests.errors_of_stand_ins_name_the_function_and_the_line()
  raises(function() local _ = ("%d"):format "x" end, "test_install.lua", "'format'")
  raises(function() local _ = type() end, "test_install.lua", "'type'")
end

function tests.metamethods_can_yield()
  if support.VERSION == 5.1 then return end
  local lazy = ffi.metatype("struct { int n; }", { __index = function(_, key) return coroutine.yield(key) end })
  local run = coroutine.wrap(function() return lazy().missing + 1 end)
  same(run() .. run(1), "missing2")
end

function tests.poll_is_there()
  same(ffi.poll(), 0)
end

support.run("install", tests)
