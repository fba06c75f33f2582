-- callbridge.ffi against LuaJIT's documented rules. Under LuaJIT the same cases also run on its own ffi.
local support = require "support"

local same, raises, collect = support.same, support.raises, support.collect

local DECLARATIONS = [[
  typedef struct point { int x, y; } point;
  typedef struct { point corners[2]; uint8_t level; char id[4]; const char *name; int *values; } shape;
  typedef struct { int kind; union { int whole; struct { short low, high; }; }; int last; } variant;
  typedef union { int i; double d; } either;
  typedef struct { int count; int items[?]; } sized;
  typedef struct { uint8_t a; uint32_t b : 5, c : 20; } bits;
  typedef struct { double x, y; } vector;
  typedef int (*unary)(int);
  enum color { RED, GREEN = 5, BLUE };
  static const int LIMIT = 8 << 2;
  uint8_t echo_uint8(uint8_t); int32_t echo_int32(int32_t); bool echo_bool(bool); uint64_t echo_uint64(uint64_t);
  int color_number(enum color) asm("echo_color");
  void *echo_pointer(void *); size_t length(const char *); size_t length_without_const(char *);
  point add_points(point, point); void move_point(point *, int, int); int sum_ints(const int *, size_t);
  int apply(unary, int); void keep(unary); int call_kept(int); int negate(int);
  double sum_variadic(const char *, ...); int set_errors(int, unsigned, int); int current_errno(void);
  char *duplicate(const char *); void release(void *); extern int releases_made; extern point origin;
  int abs(int);
]]

local function cases(ffi, tonumber, type)
  ffi.cdef(DECLARATIONS)
  local lib, tests = ffi.load(support.CASES), {}

  -- Expects an error with the words of whichever ffi is being tested.
  local function refuses(body, luajits, ours) raises(body, ffi.install and ours or luajits) end

  local function items(array, count)
    local list = {}
    for i = 1, count do list[i] = ("%d"):format(tonumber(array[i - 1])) end
    return table.concat(list, " ")
  end

  function tests.names()
    same(ffi.C.abs(-3) + ffi.C.BLUE + lib.LIMIT, 41)
    lib.origin.x = 9
    same(lib.origin.x, 9)
    raises(function() return lib.undeclared end, "undeclared")
    ffi.cdef "double negate(double);"
    same(ffi.load(support.CASES).negate(2), -2)
    raises(function() ffi.typeof "struct never_declared" end, "never_declared")
    raises(function() ffi.typeof "never_declared" end, "never_declared")
    assert(ffi.abi "le" and ffi.abi "win" == support.WINDOWS and ffi.abi "64bit" == (ffi.sizeof "void *" == 8))
    same(ffi.os == "Windows", support.WINDOWS)
  end

  function tests.conversions_narrow_and_truncate()
    same(lib.echo_uint8(300), 44)
    same(lib.echo_int32(-3.7), -3)
    same(lib.echo_int32(true), 1)
    same(lib.echo_bool(2), true)
    same(lib.color_number "GREEN", 5)
    same(tonumber(lib.length "a\0b"), 1)
    same(tostring(lib.echo_uint64(ffi.new("int", -1))), "18446744073709551615ULL")
    refuses(function() lib.echo_int32 "1" end, "cannot convert", "got")
    refuses(function() lib.color_number "PINK" end, "cannot convert", "PINK")
  end

  function tests.array_initialisers()
    same(items(ffi.new("int[3]"), 3), "0 0 0")
    same(items(ffi.new("int[3]", 1), 3), "1 1 1")
    same(items(ffi.new("int[3]", 1, 2), 3), "1 2 0")
    same(items(ffi.new("int[3]", { 1 }), 3), "1 1 1")
    same(items(ffi.new("int[3]", { [0] = 1, 2 }), 3), "1 2 0")
    same(items(ffi.new("int[3]", { 1, 2, [4] = 4, n = 2 }), 3), "1 2 0")
    same(items(ffi.new("int[?]", 3, 7), 3), "7 7 7")
    same(ffi.new("int[?]", 3, { 7 })[0], 7)
    same(items(ffi.new("int[3]", ffi.new("int[3]", 4, 5, 6)), 3), "4 5 6")
    same(items(ffi.new("char[3]", "abcd"), 3), "97 98 99")
    same(ffi.new("point[5]", { { y = 2 } })[4].y, 2)
    same(ffi.string(ffi.new("const char *[3]", { "same" })[2]), "same")
    raises(function() ffi.new("int[2]", 1, 2, 3) end, "too many")
    raises(function() ffi.new("int[2]", { 1, 2, 3 }) end, "too many")
  end

  function tests.record_initialisers()
    same(ffi.new("point", 1).y, 0)
    same(ffi.new("point", { 1, 2, 3 }).y, 2)
    same(ffi.new("point", { [0] = 1, 2 }).y, 2)
    same(ffi.new("point", { y = 2, z = 3 }).y, 2)
    same(ffi.new("point", { 1, y = 2 }).y, 0)
    same(ffi.new("point", ffi.new("point", 1, 2)).y, 2)
    same(ffi.new("shape", { { { 1, 2 } }, 3 }).corners[1].y, 2)
    same(ffi.new("variant", 1, 2, 3).last, 3)
    same(ffi.new("variant", { high = 1 }).whole, 65536)
    same(ffi.new("either", { 1, 2 }).i, 1)
    same(ffi.new("either", { d = 0.5 }).d, 0.5)
    same(lib.add_points({ 1, 2 }, { y = 4 }).y, 6)
    raises(function() ffi.new("point", 1, 2, 3) end, "too many")
  end

  function tests.sizes()
    same(ffi.sizeof("int[?]", 3), 12)
    same(ffi.sizeof "int[]", nil)
    same(ffi.sizeof "void", nil)
    same(ffi.sizeof(ffi.new("int[?]", 2.5)), 8)
    same(ffi.sizeof("sized", 2), 12)
    same(ffi.sizeof(ffi.new("sized", 3, 1)), 16)
    same(ffi.new("sized", 3, 1).count, 1)
    same(ffi.alignof "point", 4)
    same(ffi.offsetof("variant", "high"), 6)
    same(ffi.offsetof("point", "z"), nil)
    if not support.WINDOWS then same(table.concat({ ffi.offsetof("bits", "b") }, " "), "0 8 5") end
  end

  function tests.types()
    same(tostring(ffi.typeof("$[$]", ffi.typeof "uint8_t", 4)), "ctype<unsigned char [4]>")
    same(tostring(ffi.typeof "const point *"), "ctype<const struct point *>")
    assert(tostring(ffi.new "point"):find "^cdata<struct point>: 0x%x+$")
    ffi.cdef("typedef struct { $ $; } $;", ffi.typeof "short", "member", "made")
    same(ffi.new("made", 7).member, 7)
    assert(ffi.typeof(ffi.new "point") == ffi.typeof "struct point")
    assert(ffi.istype("point", ffi.new "point") and ffi.istype("point", ffi.cast("point *", 8)))
    assert(ffi.istype("const int *", ffi.cast("int *", 8)) and ffi.istype("int", ffi.new "const int"))
    assert(not ffi.istype("int", 1) and not ffi.istype("void *", ffi.cast("int *", 8)))
    same(type(ffi.new "int") .. type(ffi.typeof "int") .. type(lib) .. type(1), "cdatacdatauserdatanumber")
  end

  function tests.numbers_compute_in_64_bits()
    local int64, uint64 = ffi.typeof "int64_t", ffi.typeof "uint64_t"
    same(tostring(uint64(0) - 1), "18446744073709551615ULL")
    same(tostring(int64(-7) / 2) .. tostring(int64(-7) % 2), "-3LL-1LL")
    same(tostring(int64(-1) * uint64(2)), "18446744073709551614ULL")
    same(tostring(int64(3) ^ 40), "-6289078614652622815LL")
    same(tostring(int64(2) ^ -1) .. tostring(-int64(5) + 1.9), "0LL-4LL")
    same(tostring(int64(1) / 0), "-9223372036854775808LL")
    same(tostring(ffi.new("uint8_t", 200) + ffi.new("uint8_t", 200)), "400LL")
    assert(int64(5) == uint64(5) and int64(-1) < int64(0) and uint64(0) < int64(-1))
    same(tonumber(ffi.cast("int8_t", 200)), -56)
    same(tonumber(ffi.new("float", 0.5)), 0.5)
    same(tonumber(ffi.new "int[1]"), nil)
    same(tonumber("ff", 16), 255)
    same(tostring(ffi.new("complex", 1, -2)) .. ffi.new("complex float", 1, 0.5).im, "1-2i0.5")
  end

  function tests.pointers()
    local numbers = ffi.new("int[4]", 1, 2, 3, 4)
    local pointer = ffi.new("int *", numbers) + 3
    same(pointer[-1] + (1 + numbers)[0.5] + tonumber(pointer - numbers), 8)
    assert(pointer == numbers + 3 and numbers < pointer and ffi.cast("void *", pointer) == pointer)
    assert(lib.echo_pointer(nil) == nil and ffi.new "shape".name == nil and ffi.cast("void *", 0) == nil)
    same(ffi.cast("int *", ffi.cast("uintptr_t", pointer))[0], 4)
    same(lib.sum_ints(ffi.new("unsigned[2]", 1, 2), 2), 3)
    same(tonumber(lib.length_without_const(ffi.cast("char *", "cast"))), 4)
    refuses(function() lib.sum_ints(ffi.new "double[2]", 2) end, "cannot convert", "double")
    raises(function() ffi.cast("const int *", numbers)[0] = 1 end, "const")
  end

  function tests.strings_and_bytes()
    local buffer, shape = ffi.new "char[8]", ffi.new "shape"
    ffi.fill(buffer, 7, 0x78)
    ffi.copy(buffer + 1, "ab")
    same(ffi.string(buffer) .. ffi.string(buffer + 3, 2), "xab\0x")
    ffi.copy(buffer, ffi.new("point", 0x64636261), 4)
    ffi.fill(buffer + 4, 1)
    same(ffi.string(buffer) .. ffi.string("literal", 3), "abcdlit")
    local unowned = ffi.cast("shape *", ffi.cast("uintptr_t", ffi.cast("void *", shape)))
    unowned.name, unowned.id = "name", "longer"
    same(ffi.string(shape.name) .. ffi.string(shape.id, 4), "namelong")
  end

  function tests.variadics_and_errno()
    same(lib.sum_variadic("dils", 1, ffi.new("short", 2), ffi.cast("int64_t", 3), "four"), 10)
    lib.set_errors(13, 0, 0)
    same(ffi.errno(7), 13)
    same(lib.current_errno(), 7)
  end

  function tests.callbacks()
    local callback = ffi.cast("unary", function(x) return x + 1 end)
    same(lib.apply(callback, 1), 2)
    callback:set(function(x) return x + 2 end)
    collect()
    same(lib.apply(callback, 1) + callback(0), 5)
    callback:free()
    lib.keep(function(x) return 2 * x end)
    collect()
    same(lib.call_kept(4), 8)
    same(lib.apply(lib.negate, 1) + ffi.cast("int (*)(int)", lib.negate)(2), -3)
    refuses(function() ffi.cast("unary", lib.negate):set(print) end, "bad callback", "callback")
  end

  function tests.finalizers()
    local releases, seen = lib.releases_made, nil
    local function make()
      ffi.gc(lib.duplicate "collected", lib.release)
      local kept = lib.duplicate "released by hand"
      assert(rawequal(ffi.gc(kept, lib.release), kept))
      lib.release(ffi.gc(kept, nil))
      ffi.gc(ffi.new("int[100000]", 7), function(large) seen = large[99999] end)
    end
    make()
    collect()
    same(lib.releases_made - releases + seen, 9)
  end

  function tests.metatypes()
    local vector, collected, extra = nil, 0, {}
    vector = ffi.metatype("vector", {
      __index = setmetatable({ dot = function(a, b) return a.x * b.x + a.y * b.y end }, { __index = { RANK = 2 } }),
      __newindex = function(_, key, value) extra[key] = value end,
      __new = function(ty, x, y) return ffi.new(ty, x, y or x) end,
      __add = function(a, b) return vector(a.x + b.x, a.y + b.y) end,
      __mul = function(factor, a) return vector(factor * a.x, factor * a.y) end,
      __eq = function(a, b) return a.x == b.x and a.y == b.y end,
      __lt = function(a, b) return a.x < b.x end,
      __len = function() return 2 end,
      __call = function(a, ...) return a.x, ... end,
      __concat = function(text, a) return text .. tostring(a) end,
      __tostring = function(a) return ("(%g, %g)"):format(a.x, a.y) end,
      __gc = function() collected = collected + 1 end,
    })
    local function compute()
      local a, row = vector(1, 2), ffi.new("vector[2]", { { 3, 4 } })
      same("sum " .. a + 2 * vector(3), "sum (7, 8)")
      same(a:dot(row[1]) + (row + 1):dot(a) + vector.RANK + a.RANK + #a, 28)
      assert(a == vector(1, 2) and a < row[0] and row + 0 ~= row + 1)
      same(select(3, a(5, 6)), 6)
      a.label = "a"
      raises(function() return a.missing end, "missing")
    end
    compute()
    collect()
    same(extra.label .. collected, "a5")
    refuses(function() ffi.metatype("vector", {}) end, "protected", "metat")
    local function anonymous(answer) return ffi.metatype("struct { int n; }", { __index = { answer = answer } }) end
    same(anonymous(1)().answer + anonymous(2)().answer, 3)
  end

  return tests
end

if jit then
  jit.off() -- compiled code may not call C that calls back
  support.run("LuaJIT's own ffi", cases(require "ffi", tonumber, type))
end

local before = { tonumber, type, package.loaded.ffi }
local ffi = require "callbridge.ffi"
assert(tonumber == before[1] and type == before[2] and package.loaded.ffi == before[3])
local hosts_bit = package.loaded.bit or {}
package.loaded.bit = hosts_bit
assert(ffi.install() == require "ffi" and bit == hosts_bit)
local tests = cases(ffi, tonumber, type)

function tests.bounds_and_lifetimes_are_still_checked()
  raises(function() return ffi.new "int[4]"[4] end, "out of bounds")
  raises(function() ffi.copy(ffi.new "char[4]", "four") end, "out of bounds")
  raises(function() ffi.fill(ffi.new "char[4]", 5) end, "out of bounds")
  raises(function() ffi.string(ffi.new "char[4]", 5) end, "out of bounds")
  raises(function() ffi.string(nil) end, "got nil")
  local shape = ffi.new("shape", { name = ("kept"):rep(20), values = ffi.new("int[1]", 7) })
  collect()
  same(ffi.string(shape.name, 4) .. shape.values[0], "kept7")
end

function tests.a_format_chooses_the_types()
  ffi.cdef "int sprintf(char *, const char *, ...);"
  local buffer = ffi.new "char[32]"
  ffi.load(support.WINDOWS and "msvcrt" or "c").sprintf(buffer, "%d %g %d", 1, 2, ffi.new("int", 3))
  same(ffi.string(buffer), "1 2 3")
end

function tests.conversions_follow_the_api_that_was_called()
  local cb = require "callbridge"
  raises(function() cb.new(ffi.typeof "uint8_t[1]", { 300 }) end, "300 is out of range")
  raises(function() cb.new(ffi.typeof "point").x = 1.5 end, "expected an integer")
  raises(function() cb.cast(ffi.typeof "uint8_t *", ffi.new "uint8_t[1]")[0] = 300 end, "300 is out of range")
  ffi.cdef "int abs(int);"
  raises(function() cb.map(ffi.C.abs, { 1.5 }) end, "expected an integer")
  raises(function() cb.func(ffi.C.abs, "int(int)")(1.5) end, "expected an integer")
  same(ffi.new(cb.typeof "uint8_t[1]", { 300 })[0], 44)
end

support.run("callbridge.ffi", tests)
