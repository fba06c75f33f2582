-- Runs the shared cases, as to_lua.py translated them:  lua run.lua FILE...
local cb = require "callbridge"

local unpack = table.unpack or unpack
local FIXTURES = assert(os.getenv "CALLBRIDGE_FIXTURES", "CALLBRIDGE_FIXTURES is not set")
local HELPER = os.getenv "CALLBRIDGE_TEST_HELPER" or ""
local WINDOWS = HELPER:find "windows" ~= nil or HELPER == "" and package.config:sub(1, 1) == "\\"
local BITS = HELPER:find "^i686" and 32 or 8 * cb.sizeof "void *"

-- The names of support.py, and the few Python built-ins that the cases use.
local names = {
  cb = cb, PYTHON = false, HELPER = HELPER, WINDOWS = WINDOWS, BITS = BITS, FIXTURES = FIXTURES,
  LINUX = not WINDOWS and not FIXTURES:find "darwin",
  LIBC = WINDOWS and "msvcrt" or "c", LIBM = WINDOWS and "msvcrt" or "m",
  LIBFFI = os.getenv "CALLBRIDGE_BACKEND" == "libffi" or FIXTURES:find "armv7" ~= nil,
  str = tostring, repr = tostring, RuntimeError = tostring,
}

function names.fixture(name) return FIXTURES .. "/" .. name .. (WINDOWS and ".dll" or ".so") end
function names.cases() return cb.load(names.fixture "cases", { header = FIXTURES .. "/cases.h" }) end
names.part, names.local_new, names.local_cast, names.local_callback = cb.slice, cb.new, cb.cast, cb.callback

function names.hazards()
  return cb.load(names.fixture "hazards", { header = FIXTURES .. "/hazards.h", isolated = true })
end

-- As in support.py, the cases' libraries and memory may lie in one helper.
local reasons, session = {}, nil
local function revive()
  if HELPER ~= "" and not (session and tostring(session):find "in helper process") then
    session = require "callbridge".load(names.fixture "registers", { isolated = true })
  end
end
if HELPER ~= "" then
  for line in io.lines((arg[0]:gsub("run.lua$", "not_in_a_helper.txt"))) do reasons[line:match "^[%w_]*"] = true end
  local own = cb
  local function there(text) return type(text) == "string" and session:type(text) or text end
  cb = setmetatable({}, { __index = own })
  names.cb = cb
  function cb.new(text, ...) return own.new(there(text), ...) end
  function cb.sizeof(text) return own.sizeof(there(text)) end
  function cb.callback(text, ...) return own.callback(there(text), ...) end
  function cb.cast(text, value) return own.cast(type(value) == "number" and there(text) or text, value) end
  function cb.func(at, ...) return own.func(type(at) == "number" and cb.cast("void *", at) or at, ...) end
  function cb.load(name, given)
    local options = { isolated = session }
    for key, value in pairs(given or {}) do options[key] = value end
    return own.load(name, options)
  end
  revive()
end

function names.unloadable()
  local lib = cb.load(names.fixture "unloadable")
  lib:declare "const char *name; int *get_answer(void); const char *get_text(void); int (*get_twice(void))(int);"
  return lib
end

function names.after_address(text) return text:match "0x%x+(.*)" end
function names.len(value) return #value end

function names.digits(integer)
  return math.type == nil and type(integer) == "number" and ("%.0f"):format(integer)
    or tostring(integer):match "%-?%d+"
end

function names.collect()
  if jit then jit.flush() end -- a compiled trace holds the closures that it ran
  for _ = 1, 4 do collectgarbage() end -- each finaliser may release more
end

function names.list(array)
  local items = {}
  for i = 1, #array do items[i] = array[i - 1] end
  return items
end

function names.only_if(condition)
  return function(case) return condition and case end
end

function names.raises(body, ...)
  local ok, message = pcall(body)
  if ok then error("no error was raised", 2) end
  if type(message) ~= "string" then error("the error is a " .. type(message), 2) end
  for _, word in ipairs { ... } do
    if not message:find(word, 1, true) then error(("%q is not in: %s"):format(word, message), 2) end
  end
end

local function same(a, b)
  if type(a) ~= "table" or type(b) ~= "table" then return a == b end
  for _, side in ipairs { a, b } do
    for key in pairs(side) do
      if not same(a[key], b[key]) then return false end
    end
  end
  return true
end

local function show(value)
  if type(value) ~= "table" then return tostring(value) end
  local items = {}
  for key, item in pairs(value) do items[#items + 1] = key .. "=" .. show(item) end
  return "[" .. table.concat(items, ", ") .. "]"
end

function names.assert_equal(actual, expected)
  if not same(actual, expected) then error(show(actual) .. " is not " .. show(expected), 2) end
end

local cases = {}
function names.register(name, case) cases[#cases + 1] = { name, case } end

for _, path in ipairs(arg) do
  local file = assert(io.open(path, "rb"))
  local environment = setmetatable({}, { __index = function(_, name)
    if names[name] == nil then return _G[name] end
    return names[name]
  end })
  -- The translation keeps line numbers, so errors can point into the Python file.
  local source = "@tests/cases/" .. path:match "([%w_]+)%.lua$" .. ".py"
  local text = file:read "*a"
  file:close()
  local chunk = setfenv and setfenv(assert(loadstring(text, source)), environment)
    or assert(load(text, source, "t", environment))
  chunk()
end

local passed, failed, skipped = 0, 0, 0
for _, entry in ipairs(cases) do
  local name, case = unpack(entry)
  if case and not reasons[name] then
    revive()
    local ok, message = xpcall(case, debug.traceback)
    if ok then passed = passed + 1 else failed = failed + 1 end
    if not ok then io.stderr:write("FAILED ", name, ": ", tostring(message), "\n") end
  else
    skipped = skipped + 1
  end
end
print(("shared cases: %d passed, %d failed, %d do not apply"):format(passed, failed, skipped))
assert(passed > 0 and failed == 0, "the shared cases failed")
