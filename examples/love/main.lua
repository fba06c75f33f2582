-- Boxes that SDL tests for touches and paints into LÖVE's own pixels, with calls that LuaJIT compiles.
-- Run it as: love examples/love
local cb, ffi = require "callbridge", require "ffi"

local sdl = cb.luajit("SDL2", { header = "SDL2/SDL.h" })
local zlib = cb.load("z", { header = "zlib.h" })

local SIZE, COUNT = 256, 100
local pixels = love.image.newImageData(SIZE, SIZE)
local surface =
  sdl.SDL_CreateRGBSurfaceWithFormatFrom(pixels:getFFIPointer(), SIZE, SIZE, 32, 4 * SIZE, sdl.SDL_PIXELFORMAT_RGBA32)
assert(surface ~= nil and sdl.SDL_MUSTLOCK(surface) == 0)

local boxes, frames, touches = ffi.new("SDL_Rect[?]", COUNT), 0, 0
for i = 0, COUNT - 1 do boxes[i] = sdl.SDL_Rect(i * 37 % SIZE, i * 101 % SIZE, 8, 8) end

function love.update()
  sdl.SDL_FillRect(surface, nil, sdl.SDL_MapRGB(surface.format, 0, 0, 0))
  for i = 0, COUNT - 1 do
    local box, others = boxes[i], 0
    box.x, box.y = (box.x + i % 3 + 1) % SIZE, (box.y + i % 2) % SIZE
    for j = 0, COUNT - 1 do others = others + sdl.SDL_HasIntersection(box, boxes[j]) end
    sdl.SDL_FillRect(surface, box, sdl.SDL_MapRGB(surface.format, others > 1 and 255 or 60, 160, 60))
    touches = touches + others - 1
  end
  frames = frames + 1
  if frames == 60 and not love.graphics then
    -- A checked call takes LuaJIT's pointer too.
    print(("%d touches, picture %08x"):format(touches, zlib.crc32(0, pixels:getFFIPointer(), pixels:getSize())))
    love.event.quit()
  end
end

local picture = love.graphics and love.graphics.newImage(pixels)

function love.draw()
  picture:replacePixels(pixels)
  love.graphics.draw(picture)
end
