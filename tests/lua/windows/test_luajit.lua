-- What LuaJIT's programs count on under Windows.
dofile "tests/lua/test_install.lua"
local ffi, support = require "ffi", require "support"

ffi.cdef "int MulDiv(int, int, int); int IsCharUpperA(char); void *GetStockObject(int); size_t strlen(const char *);"
support.same(ffi.C.MulDiv(6, 7, 2) + ffi.C.IsCharUpperA(65) + ffi.C.strlen "abc", 25) -- none is declared stdcall
assert(ffi.C.GetStockObject(0) ~= nil and jit.os == "Windows")
