-- An SDL2 window keeps drawing while a slow call runs on another thread, and while a timer fires on a third.
local cb = require "callbridge"

local sdl = cb.load("SDL2", { header = "SDL2/SDL.h" })
assert(sdl.SDL_Init(sdl.SDL_INIT_VIDEO + sdl.SDL_INIT_TIMER) == 0)
local window = assert(sdl.SDL_CreateWindow("loading", 0, 0, 320, 40, 0))
local renderer = assert(sdl.SDL_CreateRenderer(window, -1, sdl.SDL_RENDERER_SOFTWARE))

cb.metatype(sdl.SDL_Rect, { __index = {
  draw = function(box, shade)
    sdl.SDL_SetRenderDrawColor(renderer, shade, shade, shade, 255)
    sdl.SDL_RenderFillRect(renderer, box)
  end,
} })
local background, marker = sdl.SDL_Rect(0, 0, 320, 40), sdl.SDL_Rect(0, 10, 20, 20)

local frames, ticks = 0, 0
local function tick(interval)
  ticks, marker.x = ticks + 1, (marker.x + 20) % 320
  return interval
end
local timer = sdl.SDL_AddTimer(20, tick, nil)

local loader = coroutine.wrap(function()
  local job = cb.start(sdl.SDL_Delay, 600) -- stands for a download, or for reading a level
  while not job:done() do coroutine.yield() end
  job:wait()
  return "loaded"
end)

local event = sdl.SDL_Event()
while not loader() do
  while sdl.SDL_PollEvent(event) ~= 0 do
    if event.type == sdl.SDL_QUIT then os.exit() end
  end
  background:draw(0)
  marker:draw(255)
  sdl.SDL_RenderPresent(renderer)
  frames = frames + 1
  sdl.SDL_Delay(10)
end

print("frames were drawn meanwhile: " .. tostring(frames > 1))
print("the timer fired meanwhile: " .. tostring(ticks > 1))
sdl.SDL_RemoveTimer(timer)
sdl.SDL_DestroyRenderer(renderer)
sdl.SDL_DestroyWindow(window)
sdl.SDL_Quit()
