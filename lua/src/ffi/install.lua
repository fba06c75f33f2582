-- Gives callbridge.ffi its `tonumber`, `type` and `install`.
local ffi, is_cdata, to_number = ...
local tonumber, type = tonumber, type

function ffi.tonumber(...)
  if is_cdata((...)) then return to_number((...)) end
  return tonumber(...)
end

function ffi.type(...)
  local name = type(...)
  return name == "userdata" and is_cdata((...)) and "cdata" or name
end

function ffi.install()
  package.loaded.ffi, _G.tonumber, _G.type = ffi, ffi.tonumber, ffi.type
  return ffi
end

return ffi
