-- Callbacks from C's own threads.
local cb = require "callbridge"
local support = require "support"

local same, lib, tests = support.same, support.cases(), {}

function tests.many_threads_take_turns_during_a_call()
  local count, garbage = 0, {}
  local function work(x)
    count = count + 1
    garbage[count % 50] = tostring(lib.negate(x))
    return x % 100 == 0 and lib.apply_on_thread(function() return 1 end, 0) or 1
  end
  same(lib.apply_on_threads(work, 4, 300), 5 * 300)
  same(count, 5 * 300)
  same(#garbage, 49)
end

function tests.outside_a_call_a_void_callback_waits_for_poll()
  local ticks = 0
  local tick = cb.callback("void(void)", function() ticks = ticks + 1 end)
  lib.start_ticking(tick)
  local polled, deadline = 0, os.time() + 60
  ticks = 0
  while polled < 3 and os.time() < deadline do polled = polled + cb.poll() end
  assert(polled >= 3)
  same(ticks, polled)
  -- The thread goes on ticking while the state closes and the process ends.
end

support.run("threads", tests)
