-- Callbacks that come while the script is busy: from C's threads, and from signals.
local cb = require "callbridge"
local support = require "support"

local same, lib, tests = support.same, support.cases(), {}

-- Reading a variable is no call, so the script stays busy meanwhile.
local function spin_until(condition)
  local deadline = os.time() + 60
  repeat assert(os.time() < deadline, "it never happened") until condition()
end

local function stay_busy()
  local start = os.clock()
  repeat until os.clock() - start > 0.05
end

-- Starts a thread whose first callback comes after the call that started it.
local function post(start, callback, count)
  lib.is_held = 1
  start(callback, count)
  lib.is_held = 0
end

function tests.a_pointer_makes_the_thread_wait_for_poll()
  local seen, polled = {}, 0
  local function note(point) seen[#seen + 1] = point.x .. ":" .. point.y end
  post(lib.post_points, note, 3)
  stay_busy()
  same(#seen, 0)
  spin_until(function()
    polled = polled + cb.poll()
    return #seen == 3
  end)
  same(table.concat(seen, " "), "1:10 2:20 3:30")
  same(polled, 3)
  spin_until(function() return lib.posted == 3 and note end)
end

function tests.a_thread_that_wants_a_result_gets_it_at_the_scripts_next_call()
  local function square(x) return x * x end
  post(lib.post_questions, square, 4)
  stay_busy()
  spin_until(function() return lib.negate(lib.posted) == -30 and square end)
end

function tests.plain_numbers_fill_a_queue_and_then_the_thread_waits()
  local count, sum, last, is_in_order = 0, 0, 0, true
  local function add(number, half)
    count, sum, last, is_in_order = count + 1, sum + number + half, number, is_in_order and number == last + 1
  end
  post(lib.post_numbers, add, 5000)
  spin_until(function() return lib.posted >= 1024 end)
  stay_busy()
  same(lib.posted, 1024)
  same(count, 0)
  spin_until(function() return cb.poll() and count == 5000 end)
  assert(is_in_order)
  same(sum, 1.5 * 5000 * 5001 / 2)
  spin_until(function() return lib.posted == 5000 and add end)
end

function tests.callbacks_that_share_a_c_lock_all_finish()
  local inside = 0
  local function work()
    lib.take_lock()
    inside = inside + 1
    lib.pause_briefly()
    lib.pause_briefly()
    local alone = inside
    inside = inside - 1
    lib.release_lock()
    return alone
  end
  same(lib.apply_on_threads(work, 3, 5), 20)
end

function tests.the_script_can_hold_a_lock_that_a_callback_waits_for()
  local has_started = false
  local function work(x)
    has_started = true
    lib.take_lock()
    lib.release_lock()
    return x
  end
  lib.take_lock()
  lib.post_questions(work, 1)
  spin_until(function() return lib.negate(0) and has_started end)
  lib.release_lock()
  spin_until(function() return cb.poll() and lib.posted == 1 and work end)
end

function tests.a_signal_handler_that_interrupts_the_script_is_queued()
  local c, signals = cb.load("c", { header = "signal.h" }), 0
  c:include "sys/time.h"
  local handler = cb.callback("void(int)", function(number) signals = signals + (number == c.SIGALRM and 1 or 1e9) end)
  c.signal(c.SIGALRM, handler)
  c.setitimer(c.ITIMER_REAL, { { 0, 500 }, { 0, 500 } }, nil)
  spin_until(function()
    local garbage = {}
    for i = 1, 50 do garbage[i] = ("x"):rep(40 * i) end
    return #garbage and cb.poll() and signals >= 200
  end)
  c.setitimer(c.ITIMER_REAL, {}, nil)
  -- One more may have come meanwhile, and would take a place in the queue from a later test.
  cb.poll()
  assert(signals < 1e9)
end

function tests.a_forked_child_has_nobody_in_line()
  local c = cb.load("c", { header = "unistd.h" })
  c:include "sys/wait.h"
  local function answer() return lib.negate(-1) end
  post(lib.post_questions, answer, 200)
  stay_busy()
  local child = c.fork()
  if child == 0 then
    -- A new program reports for it, since a leak checker would mind what the parent's threads left.
    c.execl(lib.apply(function(x) return x end, 1) + cb.poll() == 1 and "/bin/true" or "/bin/false", "child", nil)
  end
  local status = cb.new "int"
  c.waitpid(child, status, 0)
  same(status.value, 0)
  spin_until(function() return cb.poll() and lib.posted == 200 and answer end)
end

function tests.endless_recursion_through_c_is_an_error_on_any_stack()
  local c, own = cb.load("c", { header = "pthread.h" }), support.cases()
  local function deeper(x) return own.apply(deeper, x + 1) end
  local messages = {}
  local function start() messages[#messages + 1] = select(2, pcall(deeper, 0)) end
  start()
  local attributes, thread = c:new "pthread_attr_t", c:new "pthread_t"
  c.pthread_attr_init(attributes)
  c.pthread_attr_setstacksize(attributes, 192 * 1024)
  c.pthread_create(thread, attributes, start, nil)
  c.pthread_join(thread.value, nil)
  -- On a large stack, Lua's own limit may come first.
  assert(messages[1]:find "nested too deeply" or messages[1]:find "stack overflow", messages[1])
  assert(messages[2]:find "nested too deeply" and start, messages[2])
  own:unload()
end

function tests.an_error_is_printed_while_c_sleeps()
  lib.catch_stderr()
  local ok, message = pcall(lib.call_and_sleep, function() error("wake up!", 0) end)
  same(cb.string(lib.caught_stderr()), "callbridge: wake up!\n")
  same(ok or message, "wake up!")
end

function tests.a_skipped_function_runs_again_and_further_errors_are_printed()
  local count = 0
  lib.catch_stderr()
  local ok, message = pcall(lib.run_loop, function()
    count = count + 1
    lib.is_stopped = count == 3 and 1 or 0
    error("error " .. count, 0)
  end)
  local printed = cb.string(lib.caught_stderr())
  same(ok or message, "error 1")
  for number = 1, 3 do same(select(2, printed:gsub("error " .. number, "")), 1) end
end

support.run("callbacks and threads", tests)

-- This thread is waiting for the state when that closes.
post(lib.post_questions, cb.callback(lib.unary, function(x) return lib.negate(x) end), 1e6)
stay_busy()
