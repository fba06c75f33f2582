-- Has `require`, `load`, `loadfile` and `dofile` translate LuaJIT's source, and gives the translation its helpers.
local ffi, native = ...
local type, error, tonumber, open, concat = type, error, tonumber, io.open, table.concat
local sub, match, gmatch, gsub = string.sub, string.match, string.gmatch, string.gsub
local compile = load

if _VERSION == "Lua 5.1" then
  local loadstring, setfenv = loadstring, setfenv
  function compile(source, name, mode, environment)
    local kind = sub(source, 1, 1) == "\27" and "binary" or "text"
    if mode and not match(mode, sub(kind, 1, 1)) then
      return nil, "attempt to load a " .. kind .. " chunk (mode is '" .. mode .. "')"
    end
    local chunk, message = loadstring(source, name)
    if not chunk then return nil, message end
    return environment and setfenv(chunk, environment) or chunk
  end
end

local function same(a, b) return a == b end
local helpers = {
  __equal = native.equal(same),
  __named = native.named(same),
  __imaginary = function(number) return ffi.new("complex", 0, number) end,
  __literals = setmetatable({}, { __index = function(known, text)
    known[text] = native.integer(text)
    return known[text]
  end }),
}

if _VERSION == "Lua 5.1" then
  -- This Lua orders only values of one type.
  local function boxed(a, b)
    if type(a) == "number" and type(b) == "cdata" and tonumber(b) then return ffi.new("double", a), b end
    if type(b) == "number" and type(a) == "cdata" and tonumber(a) then return a, ffi.new("double", b) end
    return a, b
  end
  function helpers.__less(a, b) a, b = boxed(a, b) return a < b end
  function helpers.__at_most(a, b) a, b = boxed(a, b) return a <= b end
  function helpers.__greater(a, b) a, b = boxed(a, b) return a > b end
  function helpers.__at_least(a, b) a, b = boxed(a, b) return a >= b end
end

for name, helper in pairs(helpers) do rawset(string, name, helper) end

local function read_all(reader)
  local pieces = {}
  for piece in reader do
    if piece == "" then break end
    pieces[#pieces + 1] = piece
  end
  return concat(pieces)
end

-- The mode and the environment pass as they are given, since a `nil` one is not the same as none.
local function load_chunk(source, name, ...)
  if type(source) == "function" then
    local has_read
    has_read, source = pcall(read_all, source)
    if not has_read then return nil, source end
    name = name or "=(load)"
  elseif type(source) ~= "string" then
    error("bad argument #1 to 'load' (function expected, got " .. type(source) .. ")", 2)
  end
  name = name or source
  if sub(source, 1, 1) ~= "\27" then source = native.translate(gsub(source, "^\239\187\191", ""), name) end
  return compile(source, name, ...)
end

local function load_file(path, ...)
  local file, message = io.stdin, nil
  if path then file, message = open(path, "rb") end
  if not file then return nil, "cannot open " .. message end
  local source, reason = file:read "*a"
  if path then file:close() end
  if not source then return nil, "cannot read " .. (path or "stdin") .. ": " .. reason end
  local first_line = match(source, "^#[^\n]*") or match(source, "^\239\187\191#[^\n]*")
  if first_line then source = gsub(sub(source, #first_line + 1), "^\n\27", "\27") end
  return load_chunk(source, path and "@" .. path or "=stdin", ...)
end

local function search_path(name, path, separator, replacement)
  local tried = {}
  if separator ~= "" then
    name = gsub(name, gsub(separator or ".", "%p", "%%%0"), replacement or sub(package.config, 1, 1))
  end
  for template in gmatch(path, "[^;]+") do
    local candidate = gsub(template, "%?", function() return name end)
    local file = open(candidate)
    if file then
      file:close()
      return candidate
    end
    tried[#tried + 1] = "\n\tno file '" .. candidate .. "'"
  end
  return nil, concat(tried)
end

local function search(name)
  local path = package.searchpath(name, package.path)
  if not path then return nil end
  local chunk, message = load_file(path)
  if not chunk then error("error loading module '" .. name .. "' from file '" .. path .. "':\n\t" .. message, 0) end
  return chunk, path
end

rawset(package, "searchpath", package.searchpath or search_path)
rawset(package, "loaders", package.loaders or package.searchers)
_G.load, _G.loadfile = load_chunk, load_file
rawset(_G, "loadstring", load_chunk)

function _G.dofile(path)
  local chunk, message = load_file(path)
  if not chunk then error(message, 0) end
  return chunk()
end

-- Lua's own searchers are the first two that are C functions: the one for `package.preload`, then the one for files.
local searchers, position, seen = package.loaders, 0, 0
while seen < 2 and position < #searchers do
  position = position + 1
  local searcher = searchers[position]
  if type(searcher) == "function" and not pcall(string.dump, searcher) then seen = seen + 1 end
end
table.insert(searchers, math.max(position, 1), search)
