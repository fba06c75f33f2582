-- The inner loop of examples/love, and a call that does nothing, through cb.luajit and through a hand-written cdef.
local cb, ffi = require "callbridge", require "ffi"

local CALLS, ROUNDS = 5000000, 15
local LOOPS = {
  { "SDL_HasIntersection", "sum = sum + sdl.SDL_HasIntersection(boxes + i % 64, boxes)" },
  { "SDL_abs", "sum = sum + sdl.SDL_abs(i)" },
}

local through_header = cb.luajit("SDL2", { header = "SDL2/SDL.h" })
ffi.cdef "int SDL_HasIntersection(const SDL_Rect *, const SDL_Rect *); int SDL_abs(int);"
local by_hand, boxes = ffi.load "SDL2", ffi.new("SDL_Rect[64]", { { 0, 0, 8, 8 } })

local function time(loop)
  local started = os.clock()
  loop()
  return (os.clock() - started) / CALLS * 1e9
end

print "| In LÖVE | cb.luajit | ffi.cdef | ratio |\n| --- | --- | --- | --- |"
for _, row in ipairs(LOOPS) do
  local source = "local sdl, boxes = ... return function() local sum = 0 for i = 1, %d do %s end return sum end"
  source = source:format(CALLS, row[2])
  local ours, theirs = loadstring(source)(through_header, boxes), loadstring(source)(by_hand, boxes)
  assert(ours() == theirs())
  local best = { math.huge, math.huge }
  for _ = 1, ROUNDS do best = { math.min(best[1], time(ours)), math.min(best[2], time(theirs)) } end
  print(("| %s | %.2f ns | %.2f ns | %.2fx |"):format(row[1], best[1], best[2], best[1] / best[2]))
end
os.exit()
