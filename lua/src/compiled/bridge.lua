-- The Lua half of `cb.luajit`, and of taking LuaJIT's C data as arguments.
local functions, native = ...
local ffi = package.loaded.ffi or require "ffi"
local type, tonumber, tostring, pcall, select, rawset = type, tonumber, tostring, pcall, select, rawset
local typeof, cast, sizeof = ffi.typeof, ffi.cast, ffi.sizeof
local void_pointer, cell = typeof "const void *", typeof "void *[1]"

-- Our value behind each of LuaJIT's that was made from one. That keeps it alive, and gives it back with its bounds.
local originals = setmetatable({}, { __mode = "k" })
-- The libraries that were loaded. Their code and their records must stay.
local libraries = {}

functions.declare = ffi.cdef

function functions.knows(name) return (pcall(typeof, name)) end

function functions.measure(name, field)
  local is_known, ctype = pcall(typeof, name)
  if not is_known then return nil elseif field then return (ffi.offsetof(ctype, field)) end
  return sizeof(ctype)
end

-- What is known of each of LuaJIT's types, by its number.
local classes = {}

local function classify(ctype)
  local printed = tostring(ctype)
  local name = printed:sub(7, -2):gsub("volatile ?", ""):gsub("enum [%w_]+", "int"):gsub("%[0?%]", "[?]")
  name = name:gsub("complex float", "float _Complex"):gsub("complex", "double _Complex")
  local bare = name:gsub(" ?%(&%)", ""):gsub(" ?&$", "")
  local record = bare:match "struct [%w_]+" or bare:match "union [%w_]+"
  local is_pointer = bare:find "%*[ const]*$" or bare:find "%(%*[ const]*%)" or bare:find "%(%)$"
  local is_number = not (is_pointer or record or bare:find "[%[(]")
  return {
    printed = printed,
    type = native.type_named(record and bare:gsub(record, "$", 1) or bare, record),
    is_pointer = is_pointer,
    -- A reference to a number holds only its address.
    number = is_number and typeof(bare),
  }
end

-- Returns our value for `value`. Or else our type for it, C data that holds its number or its address, and its size.
function functions.adopt(value)
  local original = originals[value]
  if original or type(value) ~= "cdata" then return original end
  local ctype = typeof(value)
  local id = tonumber(ctype)
  local class = classes[id] or classify(ctype)
  classes[id] = class
  -- Only its text tells a type from a number that happens to be the type's own.
  if tonumber(value) == id and tostring(value) == class.printed then return nil end
  if class.number then return class.type, class.number(value) end
  local size = not class.is_pointer and sizeof(value) or nil
  return class.type, cast(void_pointer, value), size ~= 0 and size or nil
end

local ctypes = setmetatable({}, { __index = function(known, text)
  known[text] = typeof(text)
  return known[text]
end })

-- LuaJIT's value for one of ours, or that itself if LuaJIT has none. With `by_address`, a pointer to it.
-- The second result says whether it is such a pointer.
local function export(value, by_address)
  local kind = type(value)
  if kind ~= "userdata" and kind ~= "function" then return value end
  local text, bytes, is_behind = native.export(value)
  if not text then return value elseif not bytes then return ctypes[text] end
  local address = cell()
  ffi.copy(address, bytes, #bytes)
  local made = cast(ctypes[text], address[0])
  if is_behind and not by_address then made = made[0] end
  if type(made) == "cdata" then originals[made] = value end
  return made, is_behind and by_address
end

local function export_all(...)
  if select("#", ...) > 0 then return export((...)), export_all(select(2, ...)) end
end

-- The stand-in for each function that was given as a callback. As in LuaJIT, such a callback is permanent.
local callbacks = {}

local function import_all(...)
  if select("#", ...) == 0 then return end
  local value = ...
  if type(value) == "function" and not originals[value] and not callbacks[value] then
    local own = value
    callbacks[own] = function(...) return own(export_all(...)) end
  end
  return type(value) == "function" and (originals[value] or callbacks[value]) or value, import_all(select(2, ...))
end

local function finish(...)
  local code = native.errno()
  local count, results = select("#", ...), { export_all(...) }
  ffi.errno(code)
  return unpack(results, 1, count)
end

-- A function that makes its calls through us, and gives LuaJIT's values.
local function wrap(fn)
  local function wrapper(...) return finish(fn(import_all(...))) end
  originals[wrapper] = fn
  return wrapper
end

function functions.load(name, options)
  if options == nil or type(options) == "table" then
    local given = options or {}
    if given.isolated or given.timeout then error("cb.luajit calls only into this process; use cb.load", 0) end
    options = { isolated = false }
    for key, value in pairs(given) do options[key] = value end
  end
  local library = native.load(name, options)
  libraries[#libraries + 1] = library
  native.declare_types(library)
  classes = {}
  local variables = {}

  local function index(names, key)
    local pointer = variables[key]
    if pointer then return pointer[0] end
    local kind = native.kind(library, key)
    if kind == "variable" then
      local made, is_pointer = export(library:var(key), true)
      if is_pointer then
        variables[key] = made
        return made[0]
      end
    end
    local own = library(key)
    local value = export(own)
    if type(value) == "function" then value = wrap(own) end
    -- A macro such as `errno` has a new value each time.
    if kind == "constant" or type(own) == "function" then rawset(names, key, value) end
    return value
  end

  local function assign(names, key, value)
    if not variables[key] and native.kind(library, key) == "variable" then index(names, key) end
    local pointer = variables[key]
    if pointer then pointer[0] = value else library[key] = value end
  end

  return setmetatable({}, {
    __index = index,
    __newindex = assign,
    __call = function(_, value) return (export(value)) end,
    __tostring = function() return tostring(library) end,
  })
end
