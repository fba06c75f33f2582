-- Streams data through zlib and back, with nothing but its header.
local cb = require "callbridge"

local z = cb.load("z", { header = "zlib.h" })

-- Feeds the chunks to deflate or inflate, and returns the chunks that come out.
local function pump(step, stream, chunks, last_flush)
  local window, output = z:new "Bytef[1024]", {}
  for number, chunk in ipairs(chunks) do
    stream.next_in, stream.avail_in = z:new("Bytef[]", chunk), #chunk
    repeat
      stream.next_out, stream.avail_out = window, #window
      local status = step(stream, number == #chunks and last_flush or z.Z_NO_FLUSH)
      if status < 0 and status ~= z.Z_BUF_ERROR then error(cb.string(z.zError(status))) end
      output[#output + 1] = cb.bytes(window, #window - stream.avail_out)
    until stream.avail_out > 0
  end
  return output
end

local lines = {}
for number = 1, 10000 do lines[number] = "line " .. number .. "\n" end
local deflater, inflater = z.z_stream(), z.z_stream()
z.deflateInit(deflater, z.Z_BEST_COMPRESSION)
z.inflateInit(inflater)
local packed = pump(z.deflate, deflater, lines, z.Z_FINISH)
local unpacked = pump(z.inflate, inflater, packed, z.Z_NO_FLUSH)

assert(table.concat(unpacked) == table.concat(lines))
assert(deflater.total_out < deflater.total_in / 4)
print(inflater.total_out .. " bytes came back")
z.deflateEnd(deflater)
z.inflateEnd(inflater)
