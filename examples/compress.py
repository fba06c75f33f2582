"""Streams data through zlib and back, with nothing but its header."""

import callbridge as cb

z = cb.load("z", header="zlib.h")


def pump(step, stream, chunks, last_flush):
    """Feeds the chunks to deflate or inflate, and returns the chunks that come out."""
    window, output = z.new("Bytef[1024]"), []
    for number, chunk in enumerate(chunks, 1):
        stream.next_in, stream.avail_in = z.new("Bytef[]", chunk), len(chunk)
        while True:
            stream.next_out, stream.avail_out = window, len(window)
            status = step(stream, last_flush if number == len(chunks) else z.Z_NO_FLUSH)
            if status < 0 and status != z.Z_BUF_ERROR:
                raise ValueError(cb.string(z.zError(status)))
            output.append(cb.bytes(window, len(window) - stream.avail_out))
            if stream.avail_out > 0:
                break
    return output


lines = [b"line %d\n" % number for number in range(1, 10001)]
deflater, inflater = z.z_stream(), z.z_stream()
z.deflateInit(deflater, z.Z_BEST_COMPRESSION)
z.inflateInit(inflater)
packed = pump(z.deflate, deflater, lines, z.Z_FINISH)
unpacked = pump(z.inflate, inflater, packed, z.Z_NO_FLUSH)

assert b"".join(unpacked) == b"".join(lines)
assert deflater.total_out < deflater.total_in / 4
print(inflater.total_out, "bytes came back")
z.deflateEnd(deflater)
z.inflateEnd(inflater)
