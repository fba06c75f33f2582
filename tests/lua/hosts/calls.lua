-- What each host program must be able to do with the module.
local cb = require "callbridge"
local ffi = require "callbridge.ffi"
local support = require "support"

local lib = support.cases()
support.same(lib.add_points({ 1, 2 }, { 3, 4 }).y, 6)
support.same(lib.apply(function(x) return x + 1 end, 1), 2)
support.same(lib.apply_on_thread(function(x) return x + 2 end, 1), 3)
support.raises(function() lib.echo_uint8(300) end, "out of range")
support.raises(function() return cb.new "int[4]"[4] end, "out of bounds")
ffi.cdef "int abs(int);"
support.same(ffi.C.abs(-5), 5)
