-- Sorts records with the C library's qsort and a Lua comparator.
local cb = require "callbridge"

local c = cb.load("c", { header = "stdlib.h" })
c:declare "typedef struct { const char *name; int height; } peak;"
local peak_pointer = c:type "const peak *"

local function by_height(a, b)
  return cb.cast(peak_pointer, a).height - cb.cast(peak_pointer, b).height
end

local peaks = c:new("peak[]", { { "Ararat", 5137 }, { "Olympus", 2918 }, { "Erciyes", 3917 } })
c.qsort(peaks, #peaks, cb.sizeof(c.peak), by_height)
for i = 0, #peaks - 1 do
  print(cb.string(peaks[i].name) .. " " .. peaks[i].height)
end
