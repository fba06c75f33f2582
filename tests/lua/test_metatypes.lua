-- cb.metatype.
local cb = require "callbridge"
local support = require "support"

local same, raises, collect = support.same, support.raises, support.collect
local tests = {}

function tests.values_elements_fields_and_pointers_have_it()
  local lib, extra = support.cases(), {}
  local point = lib.point
  local methods = { sum = function(p) return p.x + p.y end, x = "hidden", ORIGIN = 0 }
  same(cb.metatype(point, {
    __index = methods,
    __newindex = extra,
    __add = lib.add_points,
    __mul = function(factor, p) return point(factor * p.x, factor * p.y) end,
    __unm = function(p) return -1 * p end,
    __eq = function(a, b) return a.x == b.x and a.y == b.y end,
    __lt = function(a, b) return a.x < b.x end,
    __len = function() return 2 end,
    __call = function(p, ...) return p.x, ... end,
    __concat = function(text, p) return text .. tostring(p) end,
    __tostring = function(p) return ("(%d, %d)"):format(p.x, p.y) end,
    __pairs = function(p) return next, { only = p.x } end,
  }), point)
  local p, row, shape = point(1, 2), lib:new("point[2]", { { 3, 4 }, { 5, 6 } }), lib.shape { corners = { { 7, 8 } } }
  same(p:sum() + row[1]:sum() + (row + 1):sum() + shape.corners[0]:sum() + lib.add_points(p, p):sum(), 46)
  same(cb.cast(lib:type "const point *", p):sum() + point.ORIGIN + p.x + #p, 6)
  same("is " .. p + 2 * -row[0], "is (-5, -6)")
  assert(p == point(1, 2) and p ~= row[0] and p < row[0] and p <= p and row + 0 ~= row + 1 and row < row + 1)
  same(select(3, p(5, 6)), 6)
  for name in cb.pairs(p) do same(name, "only") end
  p.label, p.y = "a", 9
  same(extra.label .. p.y .. #row, "a92")
  raises(function() return p.missing end, "no field 'missing'")
  raises(function() p.x = 1.5 end, "expected an integer")
  raises(function() return row:sum() end, "index it first")
  raises(function() return support.cases().point():sum() end, "no field 'sum'")
end

function tests.an_opaque_type_has_it()
  local lib = support.cases()
  cb.metatype(lib.handle, { __index = { close = lib.release } })
  local before = lib.releases_made
  lib.open_handle():close()
  same(lib.releases_made, before + 1)
end

function tests.functions_see_keys_of_any_kind()
  local lib = support.cases()
  cb.metatype(lib.point, {
    __new = function(point, n) return cb.new(point, { n, n }) end,
    __index = function(p, key) return key == 1 and p.x or error { key = key } end,
    __newindex = function(p, key, value) p.x = key + value end,
  })
  local p = lib.point(4)
  p[1] = 2
  same(p[1] + p.y + cb.addressof(p)[0].y, 11)
  same(select(2, pcall(function() return p.other end)).key, "other")
end

function tests.a_finalizer_runs_once_while_the_value_can_be_read()
  local lib, ended = support.cases(), 0
  cb.metatype(lib.point, { __gc = function(p) ended = ended + p.x end })
  local function make()
    local _ = { lib.point(1), lib:new("point", { 10 }), cb.new(lib.point, { 100 }), lib:new("point[1]", { { 5 } })[0] }
    cb.free(lib.point(1000))
    same(ended >= 1000, true)
  end
  make()
  collect()
  same(ended, 1111)
end

function tests.ffi_metatype_reaches_a_librarys_type()
  local lib, ffi = support.cases(), require "callbridge.ffi"
  local point = ffi.metatype(lib.point, { __index = { sum = function(p) return p.x + p.y end } })
  same(lib.add_points({ 1, 2 }, { 3, 4 }):sum() + point(1, 1):sum(), 12)
end

function tests.bad_arguments()
  local lib = support.cases()
  raises(function() cb.metatype("int", {}) end, "not 'int'")
  raises(function() cb.metatype(lib.point, 1) end, "a table of metamethods")
  cb.metatype(lib.point, {})
  raises(function() cb.metatype(lib:type "const struct point", {}) end, "already has")
end

support.run("metatypes", tests)
