"""select() tells which of two pipes can be read. Its sets are filled by macros, which only the header has."""

import callbridge as cb

c = cb.load("c", header=["sys/select.h", "sys/time.h", "unistd.h"])
quiet, busy = c.new("int[2]"), c.new("int[2]")
c.pipe(quiet)
c.pipe(busy)
c.write(busy[1], b"!", 1)

readable = c.fd_set()
c.FD_ZERO(readable)
c.FD_SET(quiet[0], readable)
c.FD_SET(busy[0], readable)

timeout = c.timeval()
c.timeradd(c.timeval(0, 600_000), c.timeval(0, 700_000), timeout)
print(f"waiting up to {timeout.tv_sec} s and {timeout.tv_usec} us")
print("ready:", c.select(max(quiet[0], busy[0]) + 1, readable, None, None, timeout))
print("quiet:", c.FD_ISSET(quiet[0], readable), "busy:", c.FD_ISSET(busy[0], readable))
