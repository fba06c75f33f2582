-- LuaJIT's rules, in LuaJIT's syntax. They run on LuaJIT itself, and after `install` on every other Lua.
-- luacheck: ignore 581
local ffi, bit, support = require "ffi", require "bit", require "support"
local same, tests = support.same, {}

local function refuses(body) same(pcall(body), false) end
local function shows(value, text) same(tostring(value), text) end

ffi.cdef [[
  typedef struct { int a, b; } base;
  typedef struct { int a, b; } lookalike;
  typedef struct { int64_t i; uint64_t u; size_t size; } wide;
  enum color { RED, GREEN = 5, BLUE };
  enum color echo_color(enum color);
  int64_t echo_int64(int64_t); uint64_t echo_uint64(uint64_t); void *echo_pointer(void *);
  double sum_variadic(const char *, ...); int set_errors(int, unsigned, int); int negate(int); int abs(int);
  int &first_square(void) asm("static_squares");
]]
local lib = ffi.load(support.CASES)

function tests.literals()
  shows(1LL, "1LL")
  shows(-1ULL, "18446744073709551615ULL")
  shows(0xFFFFFFFFFFFFFFFFll, "-1LL")
  shows(0x10uLL + loadstring "return 0b101"(), "21ULL")
  shows(12.5i, "0+12.5i")
  shows(-1e-7i, "0-1e-07i")
  shows(2 ^ 3LL - -1LL, "9LL")
  same("1LL" .. [==[ 2ULL ]] ]==] .. '\'3i', "1LL 2ULL ]] '3i") -- 4LL
  same("\x41\z
        1\u{20AC}", "A1\226\130\172")
  same(debug.getinfo(1, "l").currentline, debug.getinfo(1, "S").linedefined + 11)
  shows(assert(loadstring "return 7ULL")(), "7ULL")
  shows(setfenv(assert(loadstring "return 7LL == 7 and 8LL"), {})(), "8LL")
  same(loadstring "return 1.5LL", nil)
  same(select(2, loadstring("local a = 1LL\nlocal = 1", "=chunk")):match "^chunk:%d", "chunk:2")
end

function tests.c_data_equals_numbers()
  local five, list = ffi.new("int", 5), { 5LL }
  same(five == 5 and 5 == five and five ~= 6 and not (five ~= 5), true)
  same(list[1] + 1 == 2 * 3 == true, true)
  same(#list == 1LL and -list[1] == -5 and lib.echo_uint64(-1LL) == -1LL, true)
  same(five == "5" or five == nil or five == list or five == print or five == io.stdout, false)
  same(five < 6 and 4 <= five and five > 4LL and not (5 > five) and five >= 5, true)
  same(lib.echo_color(5) == "GREEN" and "RED" ~= lib.echo_color(5) and ffi.new("enum color", 6) == "BLUE", true)
  same(ffi.cast("void *", lib.negate) == lib.negate, true)
  same(ffi.cast("uintptr_t", ffi.cast("void *", 9)) == 9, true)
end

function tests.other_comparisons_are_as_before()
  local asked = 0
  local metatable = { __eq = function() asked = asked + 1 return 1 end }
  local a, b, nan = setmetatable({}, metatable), setmetatable({}, metatable), 0 / 0
  local function none() end
  local function two() return 1, 2 end
  same(a == b and not (a ~= b) and a == a and asked, 2)
  same(nan == nan or {} == {} or none() ~= none() or 1 ~= two() or two() ~= 1, false)
  same((function() return a end)() == a and function() end ~= none and ("x"):rep(2) == "x" .. "x", true)
  local keyed = { [asked == 2] = asked ~= 2; asked == 2 }
  same(keyed[true] == not keyed[1], true)
  repeat asked = asked + 1 until asked == 4
  for name in pairs { one = 1 } do
    name = name .. "!"
    same(name, "one!")
  end
end

function tests.wide_values_stay_boxed()
  local wide = ffi.new("wide", -7, 1)
  shows(wide.i / 2, "-3LL")
  shows(bit.lshift(wide.u, 40), "1099511627776ULL")
  same(type(lib.echo_int64(1)) .. tostring(ffi.istype("uint64_t", wide.u)), "cdatatrue")
  same(lib.sum_variadic("ll", wide.i, ffi.cast("int64_t", ffi.cast("void *", 9))), 2)
  same(("%d %5s %#x %-4u|%+.3d"):format(wide.i, wide.u, -1LL, 3ULL, 4LL), "-7  1ULL 0xffffffffffffffff 3   |+004")
  same(("%d%% %02X %s"):format(2.9, 255.5, nil), "2% FF nil")
end

function tests.bits()
  same(bit.band(0xFF00FF00, -1, 0xF0000F00), -268431616)
  same(bit.tobit(2 ^ 40 + 1.5) + bit.bor("0x10", 1) + bit.rshift(-1, 60), 34)
  same(bit.tohex(-1) .. bit.tohex(0xABC, -2) .. bit.tohex(1LL), "ffffffffBC0000000000000001")
  shows(bit.bxor(1, 2ULL, -1LL), "18446744073709551612ULL")
  shows(bit.arshift(-256LL, 4) + bit.rol(1LL, 65) + bit.rshift(bit.bswap(1LL), 56), "-13LL")
  same(bit.lshift(1, 33LL), 2)
  same(bit.tobit(0x1FFFFFFFFLL), -1)
  refuses(function() return bit.band(1, {}) end)
  refuses(function() return bit.lshift(1) end)
end

function tests.declarations()
  same(ffi.offsetof("struct { base; int c; }", "c"), 8)
  same(ffi.sizeof "int ([2])[3]" + ffi.sizeof "float __attribute__((mode(V4SF)))", 40)
  same(ffi.sizeof(ffi.typeof("char[" .. 2 ^ 4 .. "]")), 16)
  same(ffi.alignof "__declspec(align(32)) char[3]" + ffi.alignof "void", 33)
  local aligned = "__attribute__((aligned(4096)))"
  for _, made in ipairs { ffi.new(aligned .. " char[?]", 5), ffi.new("char[2] " .. aligned) } do
    same(tonumber(ffi.cast("uintptr_t", made) % 4096), 0)
  end
  local first = ffi.typeof "struct { static const int LIMIT = 8, MORE = 9; enum { MODE = 2 }; int n; }"
  local second = ffi.typeof "struct { static const char LIMIT = 257; }"
  same(first.LIMIT + first().MORE + first().MODE + second.LIMIT + ffi.C.MODE, 22)
  same(ffi.new("struct { int n; int open[]; }", 5).n, 5)
  same(ffi.new("union { int all[2]; int marker[0]; int other; }", { { 1, 2 } }).marker[1], 2)
end

function tests.types()
  same(ffi.istype("base", ffi.new "lookalike") or ffi.typeof "base" == ffi.typeof "lookalike", false)
  same(tonumber(ffi.typeof "int[2]") == tonumber(ffi.typeof "int[2]"), true)
  same(tonumber(ffi.typeof "int[2]") == tonumber(ffi.typeof "int[3]"), false)
  same(type(ffi.C.abs) .. type(print), "cdatafunction")
  shows(ffi.typeof "const char *const *(*[2])(int)", "ctype<const char *const *(*[2])()>")
  shows(ffi.typeof "complex float &", "ctype<complex float &>")
  same(tostring(ffi.typeof "base *"):match "^ctype<struct %d+ (.*)", "*>")
end

function tests.conversions()
  local all = ffi.new [[ struct {
    const struct { int fixed; }; int *p; const int *c; base *b; uint8_t byte; char text[6];
    int __attribute__((vector_size(16))) v;
  } ]]
  all.c, all.byte, all.v = ffi.new "int[1]", 0 / 0, 3
  refuses(function() all.fixed = 1 end)
  refuses(function() all.p = all.c end)
  refuses(function() all.b = ffi.new "lookalike" end)
  same(all.v[2] + ffi.new("double[1]", 1.5i)[0] + ffi.new("int[1]", ffi.new("complex", 2.5, 1))[0], 5)
  all.text = "abcde"
  all.text = "x"
  same(ffi.string(all.text, 5), "x\0cde")
  same(tonumber(ffi.cast("uintptr_t", ffi.cast("char *", 64.5))), 64)
  same(ffi.new("union { int first; short second; }", { second = 2, first = 1 }).first, 1)
  same(tonumber(ffi.cast("uint8_t *", 9) - ffi.cast("char *", 2)), 7)
  local proxy = newproxy()
  same(lib.echo_pointer(proxy) == ffi.cast("void *", proxy), true)
end

function tests.references()
  local numbers = ffi.new("int[2]", 7, 8)
  local holder = ffi.new("struct { int &number; }", numbers)
  holder.number = holder.number + 1
  same(numbers[0] + ffi.cast("base &", numbers).b, 16)
  same(lib.first_square(), ffi.cast("int *(*)(void)", lib.first_square)()[0])
end

function tests.operators_of_pointers()
  local counter = ffi.metatype("struct { int n; }", {
    __add = function(a, b) return a.n + b.n end,
    __eq = function(a, b) return type(b) == "number" and a.n == b end,
    __ipairs = function(self) return ipairs { self.n } end,
    __pairs = function(self) return pairs { n = self.n } end,
  })
  local value = counter(2)
  local pointer = ffi.cast(ffi.typeof("$ *", counter), value)
  same(pointer + pointer + (pointer + 0).n, 6)
  same(value == 2 and value ~= 3, true)
  for _, n in ipairs(value) do value.n = n + 1 end
  for name, n in pairs(value) do value[name] = n + 1 end
  same(value.n, 4)
end

function tests.errno_is_the_c_librarys()
  ffi.errno(5)
  same(io.open "no/such/file", nil)
  same(ffi.errno(), 2)
  lib.set_errors(13, 0, 0)
  ffi.cdef "int current_errno(void);"
  local current = lib.current_errno
  same(ffi.errno() + current(), 26)
end

function tests.standard_library()
  same(tonumber(755, 8) + tonumber("0x10", 16) + tonumber("1.5", 10) + tonumber "0b11", 513.5)
  same(select("#", unpack { 1, 2 }) + math.pow(2, 3) + table.maxn { [7] = 1 } + table.getn { 1 }, 18)
  same(math.ldexp(math.frexp(-1e-310)) == -1e-310 and select(2, math.frexp(8)) + math.log10(100), 6)
  same(("abc"):sub(1.5, 2.5) .. ("x"):rep(2.5, ","), "abx,x")
  same(select(2, xpcall(function(a, b) return a + b end, error, 1, 2)), 3)
  local filled = require "table.new"(4, 4)
  filled[1], filled.a = 1, 1
  require "table.clear"(filled)
  same(next(filled), nil)
  same(jit.os .. jit.arch .. require "jit".version:sub(1, 10), ffi.os .. ffi.arch .. "LuaJIT 2.1")
  same(_G.bit, bit)
end

function tests.environments()
  local function reader() return _VERSION end
  local function other() return _VERSION end
  local environment = { _VERSION = "own" }
  same(setfenv(reader, environment)() .. other(), "own" .. _VERSION)
  same(getfenv(reader) == environment and getfenv(1) == _G and getfenv() == _G, true)
  assert(loadstring "module('made.here', package.seeall) answer = tostring(42)")()
  same(require "made.here".answer .. tostring(rawget(_G, "answer")), "42nil")
end

return tests
