-- The collector: what it must keep, what it must give back, and the end of the state.
local support = require "support"

local cb, lib
-- Made before the module, so it is finalized after the module has shut down.
local earliest = support.finalized(function()
  local ok, message = pcall(function() return lib.negate(1) end)
  if ok or not message:find "closing" then os.exit(1) end
end)

cb = require "callbridge"
lib = support.cases()
local same, collect, tests = support.same, support.collect, {}

function tests.a_finalizer_can_use_all_that_its_object_reaches()
  local result
  local function make()
    local held = {}
    support.finalized(function()
      result = held.sum(held.shape.values, 1) + held.large[0] + held.own.BLUE + held.shape.corners[1].y
    end)
    held.own = support.cases()
    held.sum, held.large = held.own:func "sum_ints", held.own:new("int[100000]", { 20 })
    held.shape = held.own.shape { corners = { {}, { 0, 300 } }, values = held.own:new("int[100000]", { 4000 }) }
    cb.new "int"
  end
  collectgarbage "stop"
  make()
  collectgarbage "restart"
  collect()
  same(result, 4326)
end

function tests.data_keeps_its_declarations()
  local point, ty = support.cases().point(1, 2), support.cases():type "shape"
  cb.new "int"
  collect()
  same(point.y + cb.sizeof(ty), 2 + lib.size_of_shape)
end

function tests.cycles_are_collected()
  local alive = setmetatable({}, { __mode = "v" })
  local function make()
    local first, second = lib.node(), lib.node()
    first.next, second.next, alive[1] = second, first, first
  end
  make()
  collect()
  same(alive[1], nil)
end

function tests.large_allocations_run_the_collector()
  local alive, most = setmetatable({}, { __mode = "k" }), 0
  for _ = 1, 40 do
    local count = 0
    alive[cb.new("char[]", 8 * 2 ^ 20)] = true
    for _ in pairs(alive) do count = count + 1 end
    most = math.max(most, count)
  end
  assert(most <= 10, most .. " blocks were alive at once")
end

function tests.memory_stays_flat()
  local function rounds(count)
    for i = 1, count do
      local function visit(x) return x + i end
      local node = lib.node { visit = visit, next = lib.node { visit = lib:func "negate" } }
      same(lib.visit(node), visit(0))
      cb.free(cb.callback(lib.unary, visit))
      same(select(2, pcall(lib.apply, function() error { i } end, 0))[1], i)
      if i % 100 == 0 then collect() end
    end
    collect()
    return collectgarbage "count"
  end
  local before = rounds(500)
  local growth = rounds(2000) - before
  assert(growth < 64, growth .. " KB were left")
end

function tests.a_view_is_found_again_only_for_the_same_memory()
  local own, sum = support.cases(), 0
  for round = 1, 200 do
    local shape = own.shape { corners = { { round, 0 } } }
    sum = sum + shape.corners[0].x + shape.corners[0].x
    support.raises(function() own:cast("const shape *", shape).corners[0].x = 1 end, "const")
    cb.free(shape)
    support.raises(function() return shape.corners[0].x end, "freed")
    collectgarbage "step"
  end
  support.same(sum, 200 * 201)
end

support.run("lifetimes", tests)

-- These are finalized as the state closes, in an order that Lua chooses.
local handle = cb.gc(lib.open_handle(), lib.release)
lib.keep(cb.callback(lib.unary, function() return handle and earliest and 1 end))
