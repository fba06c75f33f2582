-- The parts of LuaJIT's standard library that this Lua lacks.
local native, provide = ...
local type, select, error, next, rawget, rawset = type, select, error, next, rawget, rawset
local version = tonumber(_VERSION:match "%d%.%d")
local unpack = rawget(_G, "unpack") or table.unpack

local function add(library, functions)
  for name, value in next, functions do
    if rawget(library, name) == nil then rawset(library, name, value) end
  end
end

-- The function that an argument of `getfenv` or `setfenv` stands for. Level 0 has none.
local function function_at(level)
  if type(level) == "function" then return level end
  if level == 0 then return nil end
  local info = debug.getinfo((level or 1) + 2, "f")
  if not info then error("bad argument #1 (invalid level)", 3) end
  return info.func
end

local function environment_index(fn)
  for index = 1, math.huge do
    local name = debug.getupvalue(fn, index)
    if name == "_ENV" then return index elseif not name then return nil end
  end
end

-- The environments of the functions that use no global, and so have no place for one.
local unused = setmetatable({}, { __mode = "k" })

local function get_environment(level)
  local fn = function_at(level)
  local index = fn and environment_index(fn)
  return index and select(2, debug.getupvalue(fn, index)) or unused[fn] or _G
end

local function set_environment(level, environment)
  local fn = function_at(level)
  if not fn then error("this Lua cannot change the environment of a thread", 2) end
  local index = environment_index(fn)
  if index then debug.upvaluejoin(fn, index, function() return environment end, 1) else unused[fn] = environment end
  return fn
end

local function module(name, ...)
  local own = package.loaded[name]
  if type(own) ~= "table" then
    own = _G
    for part in name:gmatch "[^.]+" do
      if rawget(own, part) == nil then rawset(own, part, {}) end
      own = rawget(own, part)
    end
    package.loaded[name] = own
  end
  if own._NAME == nil then own._M, own._NAME, own._PACKAGE = own, name, name:match "^.*%." or "" end
  set_environment(2, own)
  for index = 1, select("#", ...) do
    local option = select(index, ...)
    if type(option) == "function" then option(own) end
  end
end

local function new_proxy(like)
  local proxy = native.new_userdata()
  -- A finalizer counts only if the metatable had one when it was set.
  if like then debug.setmetatable(proxy, like == true and { __gc = function() end } or getmetatable(like)) end
  return proxy
end

add(_G, {
  unpack = unpack, getfenv = get_environment, setfenv = set_environment, module = module, newproxy = new_proxy,
  gcinfo = function() return math.floor(collectgarbage "count") end,
})
add(debug, { getfenv = get_environment, setfenv = set_environment })
add(package, { seeall = function(own)
  local metatable = getmetatable(own) or {}
  metatable.__index = _G
  setmetatable(own, metatable)
end })

local function each(iterate)
  return function(items, visit)
    for key, value in iterate(items) do
      local result = visit(key, value)
      if result ~= nil then return result end
    end
  end
end

add(table, {
  getn = function(items) return #items end,
  foreach = each(pairs),
  foreachi = each(ipairs),
  maxn = function(items)
    local most = 0
    for key in next, items do
      if type(key) == "number" and key > most then most = key end
    end
    return most
  end,
  move = function(source, first, last, to, target)
    local start, stop, step = 0, last - first, 1
    if to > first then start, stop, step = stop, start, -1 end
    target = target or source
    for offset = start, stop, step do target[to + offset] = source[first + offset] end
    return target
  end,
  new = native.new_table,
  clear = function(items)
    for key in next, items do rawset(items, key, nil) end
  end,
})
provide("table.new", table.new)
provide("table.clear", table.clear)

local log, exp, floor, huge = math.log, math.exp, math.floor, math.huge

-- In steps, since a power of two may overflow where the product does not.
local function ldexp(x, exponent)
  local third = floor(exponent / 3)
  return x * 2 ^ third * 2 ^ third * 2 ^ (exponent - 2 * third)
end

add(math, {
  pow = function(x, y) return x ^ y end,
  log10 = function(x) return log(x, 10) end,
  atan2 = math.atan,
  sinh = function(x) return x * x < 1e-6 and x + x ^ 3 / 6 or (exp(x) - exp(-x)) / 2 end,
  cosh = function(x) return (exp(x) + exp(-x)) / 2 end,
  tanh = function(x) return x * x < 1e-6 and x - x ^ 3 / 3 or 1 - 2 / (exp(2 * x) + 1) end,
  ldexp = ldexp,
  frexp = function(x)
    if x == 0 or x ~= x or x == huge or x == -huge then return x, 0 end
    local exponent = floor(log(math.abs(x), 2)) + 1
    local size = math.abs(ldexp(x, -exponent))
    exponent = exponent + (size >= 1 and 1 or size < 0.5 and -1 or 0)
    return ldexp(x, -exponent), exponent
  end,
})

if version >= 5.3 then
  -- LuaJIT cuts a fraction off where these raise an error.
  for library, firsts in next, {
    [string] = { sub = 2, byte = 2, rep = 2, char = 1 },
    [math] = { random = 1, randomseed = 1 },
  } do
    for name, first in next, firsts do library[name] = native.truncating(library[name], first) end
  end
end

if version ~= 5.2 then _G.ipairs = native.ipairs(ipairs) end

if version == 5.1 then
  local xpcall, rep, exit = xpcall, string.rep, os.exit
  _G.pairs = native.pairs(pairs)
  function _G.xpcall(fn, handler, ...)
    local count, arguments = select("#", ...), { ... }
    return xpcall(function() return fn(unpack(arguments, 1, count)) end, handler)
  end
  rawset(math, "log", function(x, base) return base and log(x) / log(base) or log(x) end)
  rawset(string, "rep", function(text, count, separator)
    return separator and count > 1 and rep(text .. separator, count - 1) .. text or rep(text, count)
  end)
  rawset(os, "exit", function(status) exit(status == false and 1 or status ~= true and status or 0) end)
end
