-- The tests of cb.luajit are in LuaJIT's syntax. Any other Lua must refuse it.
local support = require "support"

if jit then return support.run("cb.luajit", require "luajit.compiled") end
support.raises(function() require "callbridge".luajit "c" end, "needs LuaJIT")
