-- Gives callbridge.ffi its `tonumber`, `type` and `install`.
local ffi, native = ...

ffi.tonumber, ffi.type = native.tonumber(tonumber), native.type(type, "cdata")

-- Adds a module, unless the host has one of that name.
local function provide(name, module)
  if not (package.loaded[name] or package.preload[name]) then package.loaded[name] = module end
end

local function nothing() end

local function add_modules()
  provide("bit", rawget(_G, "bit") or native.bit)
  provide("jit", rawget(_G, "jit") or {
    os = ffi.os, arch = ffi.arch, version = "LuaJIT 2.1.0 (callbridge on " .. _VERSION .. ")", version_num = 20100,
    status = function() return false end,
    on = nothing, off = nothing, flush = nothing, attach = nothing, opt = { start = nothing },
  })
  rawset(_G, "bit", require "bit")
  rawset(_G, "jit", require "jit")
  provide("jit.opt", jit.opt)
end

function ffi.install()
  package.loaded.ffi = ffi
  -- A test runner may forget this module, and require it again.
  if rawget(string, "__is_installed") then return ffi end
  rawset(string, "__is_installed", true)
  _G.tonumber, _G.type = ffi.tonumber, ffi.type
  rawset(string, "format", native.format(string.format, tostring))
  if native.is_luajit then return ffi end
  add_modules()
  native.add_loaders(ffi, native)
  native.add_library(native, provide)
  return ffi
end

return ffi
