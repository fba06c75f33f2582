-- cb.start.
local cb = require "callbridge"
local support = require "support"

local same, raises, collect = support.same, support.raises, support.collect
local lib, tests = support.cases(), {}

local function finish(job)
  while not job:done() do end
  return job:wait()
end

function tests.the_script_goes_on_meanwhile()
  local jobs = { cb.start(lib.rendezvous, 3, nil), cb.start(lib.rendezvous, 3, nil) }
  same(jobs[1]:done(), false)
  same(tostring(jobs[1]), "<job>")
  assert(lib.rendezvous(3, nil) and finish(jobs[2]) and jobs[1]:wait() and jobs[1]:done())
end

function tests.results_are_those_of_a_call()
  local job = cb.start(lib:func "void divide(int, int, out int *, out int *)", 7, 2)
  same(table.concat({ job:wait() }, " ") .. select("#", job:wait()), "3 12")
  same(cb.start(lib.add_points, { 1, 2 }, { 3, 4 }):wait().y, 6)
  same(cb.start(lib.get_negate(), 2):wait() + cb.start(lib.sum_variadic, "id", 1, 2.5):wait(), 1.5)
  same(select("#", cb.start(lib.pause_briefly):wait()), 0)
  lib:declare "#define TWICE_NEGATED(x) negate(negate(x))"
  same(finish(cb.start(lib.TWICE_NEGATED, 4)), 4)
  lib:declare "#define MEET(count) rendezvous(count, 0)"
  local meeting = cb.start(lib.MEET, 2)
  assert(lib.rendezvous(2, nil) and meeting:wait())
end

function tests.errors()
  raises(function() cb.start(lib.echo_uint8, 300) end, "out of range")
  raises(function() cb.start(function() end) end, "a C function")
  raises(function() cb.start(os.execute, "") end, "a C function")
  raises(function() cb.start() end, "a C function")
  local job = cb.start(lib:func("set_errors", { fails_on = "< 0" }), 0, 0, -3)
  for _ = 1, 2 do raises(function() finish(job) end, "it returned -3") end
  local own = {}
  same(select(2, pcall(finish, cb.start(lib.apply, function() error(own) end, 1))), own)
  job = cb.start(lib.apply, function() job:wait() end, 1)
  raises(function() job:wait() end, "own callback")
end

function tests.a_library_in_a_helper()
  local apart = cb.load(support.CASES, { header = support.FIXTURES .. "/cases.h", isolated = true })
  local values = cb.new("double[2]", { 1, 2 })
  local meeting, scaling = cb.start(apart.rendezvous, 2, nil), cb.start(apart.scale, values, 2, 3)
  same(finish(cb.start(apart.apply, function(x) return apart.negate(x) end, 4)), -4)
  scaling:wait()
  assert(values[1] == 6 and apart.rendezvous(2, nil) and meeting:wait())
  apart:unload()
end

function tests.errno_goes_with_the_job()
  cb.errno(7)
  local reading, setting = cb.start(lib.current_errno), cb.start(lib.set_errors, 13, 0, 0)
  same(reading:wait(), 7)
  setting:wait()
  same(cb.errno(), 13)
end

function tests.arguments_stay_alive_and_in_use()
  local own, freed, buffer = support.cases(), 0, cb.new "char[100000]"
  local function start()
    cb.start(own.rendezvous, 3, cb.gc(lib.duplicate "kept", function(p) freed = freed + 1 lib.release(p) end))
  end
  start()
  local job = cb.start(own.rendezvous, 3, buffer)
  collect()
  same(freed, 0)
  raises(function() cb.free(buffer) end, "in use")
  raises(function() own:unload() end, "in use")
  assert(lib.rendezvous(3, nil) and job:wait())
  cb.free(buffer)
  while freed == 0 do cb.poll() collect() end
  same(freed, 1)
end

function tests.callbacks_run_only_in_done_wait_and_poll()
  for _, serve in ipairs { "done", "wait", "poll" } do
    local calls = 0
    local job = cb.start(lib.apply, function(x) calls = calls + 1 return lib.negate(x) end, 4)
    for _ = 1, 20 do lib.pause_briefly() end
    same(calls, 0)
    while calls == 0 do (serve == "poll" and function() cb.poll() end or job[serve])(job) end
    same(job:wait() + calls, -3)
  end
end

function tests.callbacks_nest_and_come_from_other_threads()
  local function inner(x) return cb.start(lib.apply, function(y) return lib.apply(lib.negate, y) end, x):wait() end
  same(finish(cb.start(lib.apply, inner, 2)), -2)
  same(finish(cb.start(lib.apply_on_thread, inner, 3)), -3)
  same(lib.apply_on_thread(inner, 4), -4)
end

function tests.many_jobs_share_a_state_with_coroutines()
  local tasks, calls, left = {}, 0, 8
  for position = 1, left do
    tasks[position] = coroutine.wrap(function()
      local job = cb.start(lib.apply_times, function() calls = calls + #("x"):rep(position) return 1 end, 50)
      while not job:done() do coroutine.yield() end
      left = left - 1
      while true do coroutine.yield() end
    end)
  end
  while left > 0 do
    for _, task in ipairs(tasks) do task() end
    collectgarbage "step"
  end
  same(calls, 50 * 36)
end

function tests.an_error_that_nobody_waited_for_is_printed()
  if support.WINDOWS then return end -- the library cannot catch its output
  lib.catch_stderr()
  local function start()
    local job = cb.start(lib.apply, function() error "unseen" end, 1)
    while not job:done() do end
  end
  start()
  collect()
  assert(cb.string(lib.caught_stderr()):find "nobody waited for.*unseen")
end

support.run("jobs", tests)

-- The state closes while these run. C must be done with the buffer before its destructor runs.
lib:declare "#define SHOUT_LATE(text) (rendezvous(2, 0), pause_briefly(), shout(text))"
local exit = cb.load "c":func "void _exit(int)"
local buffer = cb.gc(cb.cast("char *", cb.new("char[]", "late")), function(text)
  if cb.string(text) ~= "LATE" then exit(1) end
end)
cb.start(lib.SHOUT_LATE, buffer)
cb.start(lib.apply_times, function() return 1 end, 3)
cb.start(lib.rendezvous, 2, nil)
