-- One Lua contender:  lua worker.lua MODULE
-- Reads lines of `count<TAB>code`, runs the code that many times, and answers `CPU seconds<TAB>result`.
local LIBRARY, UNROLL = "./libbench.so", 10

local file = assert(io.open((arg[0]:gsub("worker%.lua$", "bench.h"))))
local HEADER = file:read "*a"
file:close()

local function increment(value) return value + 1 end
local function compare(a, b) return a[0] - b[0] end

local methods = { __index = { first = function() return 1 end }, __add = function(a) return a end }

local function native(cb)
  local lib = cb.load(LIBRARY)
  lib:declare(HEADER)
  return lib, {
    half = lib:func "void halve_into(int, out int *)",
    point = lib.point, p = lib.point(3, 4),
    numbers = cb.new "int[16]", sixteen_ints = lib:type "int[16]", new = cb.new,
    increment = cb.callback(lib.unary, increment), compare = cb.callback(lib.comparator, compare),
    edge = lib.edge(), points = lib:new "point[4]", many = lib:new "point[1000]",
    bytes = cb.new("char[32]", "a short string"),
    cast = cb.cast, text_of = cb.string, sizeof = cb.sizeof, typeof = cb.typeof, errno = cb.errno, start = cb.start,
    gc = cb.gc, int_pointer = cb.typeof "int *", vector = cb.metatype(lib.vector, methods),
    map = cb.map, column = cb.new "double[100000]", results = cb.new "double[100000]",
  }
end

local function through_ffi(ffi)
  ffi.cdef(HEADER)
  return ffi.load(LIBRARY), {
    int_array = ffi.typeof "int[?]", box = ffi.new "int[1]", one = ffi.new("int", 1),
    point = ffi.typeof "point", p = ffi.new("point", { 3, 4 }),
    numbers = ffi.new "int[16]", sixteen_ints = ffi.typeof "int[16]", new = ffi.new,
    edge = ffi.new "edge", points = ffi.new "point[4]", many = ffi.new "point[1000]",
    bytes = ffi.new("char[32]", "a short string"),
    cast = ffi.cast, text_of = ffi.string, sizeof = ffi.sizeof, typeof = ffi.typeof, errno = ffi.errno,
    gc = ffi.gc, int_pointer = ffi.typeof "int *", vector = ffi.metatype("vector", methods),
    increment = ffi.cast("unary", increment), compare = ffi.cast("comparator", compare),
  }
end

local function glue(module) return module, {} end

local lib, names = (({ callbridge = native, glue = glue })[arg[1]] or through_ffi)((require(arg[1])))
setmetatable(names, { __index = function(_, name)
  local found, value = pcall(function() return lib[name] end)
  return found and value or nil
end })

local function count_to(last)
  local items = {}
  for i = 1, last do items[i] = i end
  return items
end

names.lib, names.short, names.megabyte = lib, "a short string", ("a"):rep(2 ^ 20)
names.ten, names.million = count_to(10), count_to(1000000)

if names.edge then
  names.v, names.to_p, names.negate, names.by_name = names.vector(1, 2), lib.get_point(), lib.get_negate(), { y = 4 }
  names.edge.at, names.ignore = names.p, function() end
end

function names.sweep(points)
  local sum = 0
  for i = 0, 999 do sum = sum + points[i].x + points[i].y end
  return sum
end

function names.sqlite_job()
  local step, reset = lib.sqlite3_step, lib.sqlite3_reset
  local bind_int, bind_double = lib.sqlite3_bind_int, lib.sqlite3_bind_double
  local column_int, column_double = lib.sqlite3_column_int, lib.sqlite3_column_double
  local database = lib.open_table()
  local insert = lib.prepare(database, "insert into t values (?, ?)")
  for i = 0, 99999 do
    bind_int(insert, 1, i)
    bind_double(insert, 2, i / 2)
    step(insert)
    reset(insert)
  end
  local select, total = lib.prepare(database, "select * from t"), 0
  while step(select) == 100 do total = total + column_int(select, 0) + column_double(select, 1) end
  lib.sqlite3_finalize(insert)
  lib.sqlite3_finalize(select)
  lib.sqlite3_close(database)
  return total
end

function names.zlib_job()
  local deflate, stream, source, sink = lib.deflate, lib.open_stream(), lib.scratch(0), lib.scratch(1)
  for _ = 1, 16384 do
    stream.next_in, stream.avail_in, stream.next_out, stream.avail_out = source, 64, sink, 65536
    deflate(stream, 0)
  end
  local total = tostring(stream.total_in):match "%d+"
  lib.deflateEnd(stream)
  return tonumber(total)
end

-- Names become locals and the loop is unrolled, so that little but the code is timed.
local function run(count, code)
  local source = { "local names, result = ..." }
  for name in code:gmatch "[%a_][%w_]*" do
    if names[name] then source[#source + 1] = ("local %s = names.%s"):format(name, name) end
  end
  local unroll = count % UNROLL == 0 and UNROLL or 1
  local statement = (code:match "^[^(]* = " and code or "result = " .. code) .. "; "
  source[#source + 1] = ("for _ = 1, %d do %s end return result"):format(count / unroll, statement:rep(unroll))
  local loop = assert(load(table.concat(source, "\n")))
  local started = os.clock()
  local result = loop(names)
  return os.clock() - started, type(result) == "number" and result or "nan"
end

for line in io.lines() do
  local count, code = line:match "(%d+)\t(.*)"
  print(run(tonumber(count), code))
  io.stdout:flush()
end
