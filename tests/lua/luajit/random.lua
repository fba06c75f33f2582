-- Prints what seeded random types and operations give. LuaJIT and every other Lua must print the same.
local ffi, bit = require "ffi", require "bit"

local seed = tonumber(os.getenv "SEED") or 1
local function random(count)
  seed = seed * 48271 % 2147483647
  return math.floor(seed / 7) % count + 1
end
local function pick(list) return list[random(#list)] end

local INTEGERS = { "int8_t", "uint8_t", "char", "short", "uint16_t", "int", "unsigned", "int64_t", "uint64_t" }
local SCALARS = { "float", "double", "bool", "complex", "complex float", unpack(INTEGERS) }

local function number()
  local kind = random(6)
  if kind == 1 then return random(9) - 3 end
  if kind == 2 then return (random(2000) - 1000) / 8 end
  if kind == 3 then return random(2147483647) - 1073741824 end
  if kind == 4 then return ffi.new(pick(INTEGERS), random(600) - 300LL) end
  return (kind == 5 and 1LL or 1ULL) * random(2147483647) * random(2147483647) * (random(9) - 5LL)
end

local function show(ok, value)
  if not ok then return "error" end
  if type(value) == "number" then return ("%.17g"):format(value) end
  return (tostring(value):gsub(": 0x%x+", ""):gsub("(%a) %d+", "%1"))
end

-- Some builds of LuaJIT turn a negative number into a wrong `uint64_t`.
local function for_any_type(value) return type(value) == "number" and math.abs(value) or value end

local records = {}

local function record(depth, prefix)
  local members, names = {}, {}
  for position = 1, random(5) do
    local name, kind = prefix .. position, random(10)
    local text = pick(SCALARS) .. " " .. name
    if kind == 1 then
      text = text .. "[" .. random(3) .. "]"
    elseif kind == 2 and not ffi.abi "win" then
      text = pick { "int ", "unsigned " } .. name .. " : " .. random(31)
    elseif kind == 3 then
      text = text .. " __attribute__((aligned(" .. pick { 8, 16 } .. ")))"
    elseif kind == 4 and #records > 0 then
      text = pick(records) .. " " .. name
    elseif kind == 5 and depth < 2 then
      local inner
      text, inner = record(depth + 1, name .. "_")
      name = table.remove(inner)
      for _, other in ipairs(inner) do names[#names + 1] = other end
    end
    members[position], names[#names + 1] = text .. "; ", name
  end
  local body = table.concat(members)
  -- LuaJIT cannot read a packed bit-field across two units, and unlike compilers it packs an aligned member.
  local packed = random(5) == 1 and not (body:find ":" or body:find "aligned") and " __attribute__((packed))" or ""
  return pick { "struct", "struct", "union" } .. " { " .. body .. "}" .. packed, names
end

local function bytes(data)
  return (ffi.string(data, ffi.sizeof(data)):gsub(".", function(byte) return bit.tohex(byte:byte(), 2) end))
end

local function initialiser(names)
  local items, shown, kind = {}, "", random(3)
  for position = 1, random(3) do
    local key, item, is_list = kind == 1 and pick(names) or position - kind + 2, random(99), random(5) == 1
    items[key] = is_list and { item } or item
    shown = shown .. (is_list and "%s={%d} " or "%s=%d "):format(key, item)
  end
  return items, shown
end

for round = 1, tonumber(os.getenv "ROUNDS") or 150 do
  local text, names = record(0, "m")
  local name = "record" .. round
  ffi.cdef("typedef " .. text .. " " .. name .. ";")
  if ffi.sizeof(name) < 64 then records[#records + 1] = name end
  print(text, ffi.sizeof(name), ffi.alignof(name))
  local value = ffi.new(name)
  for _, member in ipairs(names) do
    local stored = for_any_type(number())
    print(member, ffi.offsetof(name, member), show(true, stored), show(pcall(function()
      value[member] = stored
      return type(value[member]) == "cdata" and not tonumber(value[member]) and "aggregate" or value[member]
    end)))
  end
  print(bytes(value))
  local items, shown = initialiser(names)
  print("filled", shown, show(pcall(function() return bytes(ffi.new(name, items)) end)))

  for _, operator in ipairs { "+", "-", "*", "/", "%", "^", "==", "~=", "<", "<=", ">" } do
    local a, b = ffi.cast(pick(INTEGERS), number() + 0LL), number()
    if ffi.istype("uint64_t", a) then b = for_any_type(b) end
    if random(2) == 1 then a, b = b, a end
    local apply = loadstring("local a, b = ... return a " .. operator .. " b")
    print(show(true, a), operator, show(true, b), show(pcall(apply, a, b)))
  end
  for operation in ("tobit bnot bswap band bor bxor lshift rshift arshift rol ror"):gmatch "%a+" do
    local a, b = number(), number()
    if ffi.istype("uint64_t", a) or ffi.istype("uint64_t", b) then a, b = for_any_type(a), for_any_type(b) end
    print(operation, show(true, a), show(true, b), show(pcall(bit[operation], a, b)))
  end
  local wide, flag, width = number() + 0LL, pick { "", "-", "0", "+", "#" }, pick { "", "5", "22" }
  local format = "%" .. flag .. width .. pick { "", ".4" } .. pick { "d", "x", "X", "o" }
  print(format, format:format(wide), bit.tohex(wide, random(33) - 17))
end
