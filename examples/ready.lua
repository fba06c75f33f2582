-- select() tells which of two pipes can be read. Its sets are filled by macros, which only the header has.
local cb = require "callbridge"

local c = cb.load("c", { header = { "sys/select.h", "sys/time.h", "unistd.h" } })
local quiet, busy = c:new "int[2]", c:new "int[2]"
c.pipe(quiet)
c.pipe(busy)
c.write(busy[1], "!", 1)

local readable = c.fd_set()
c.FD_ZERO(readable)
c.FD_SET(quiet[0], readable)
c.FD_SET(busy[0], readable)

local timeout = c.timeval()
c.timeradd(c.timeval(0, 600000), c.timeval(0, 700000), timeout)
print(("waiting up to %d s and %d us"):format(timeout.tv_sec, timeout.tv_usec))
print("ready: " .. c.select(math.max(quiet[0], busy[0]) + 1, readable, nil, nil, timeout))
print("quiet: " .. c.FD_ISSET(quiet[0], readable) .. " busy: " .. c.FD_ISSET(busy[0], readable))
