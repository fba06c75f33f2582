-- Asks Windows for its code pages, which it hands one by one to a stdcall callback.
local cb = require "callbridge"

local kernel32 = cb.load "kernel32"
kernel32:declare [[
  #define CP_SUPPORTED 2
  typedef BOOL (CALLBACK *CODEPAGE_ENUMPROCW)(LPWSTR);
  BOOL WINAPI EnumSystemCodePagesW(CODEPAGE_ENUMPROCW, DWORD);
]]

local function print_if_western_or_turkish(name)
  if cb.string(name):match "^125[24]$" then print("code page " .. cb.string(name)) end
  return 1
end

kernel32.EnumSystemCodePagesW(print_if_western_or_turkish, kernel32.CP_SUPPORTED)
