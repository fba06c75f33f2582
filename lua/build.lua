-- Builds the module and its helper program into target/rock/, for the Lua that runs this script. LuaRocks calls it.
local feature = jit and "luajit" or "lua" .. _VERSION:match "%d%.%d":gsub("%.", "")

for _, what in ipairs {
  "--release --package callbridge-lua --lib --no-default-features --features module," .. feature,
  "--profile helper --package callbridge-helper",
} do
  local status = os.execute("cargo build --locked --target-dir target/rock " .. what)
  assert(status == true or status == 0, "the build failed; it needs Rust's cargo on the PATH")
end

local built = {
  ["libcallbridge_lua.so"] = "callbridge.so",
  ["libcallbridge_lua.dylib"] = "callbridge.so",
  ["callbridge_lua.dll"] = "callbridge.dll",
}
for name, module in pairs(built) do
  local source = io.open("target/rock/release/" .. name, "rb")
  if source then
    local target = assert(io.open("target/rock/" .. module, "wb"))
    assert(target:write(source:read "*a"))
    assert(target:close())
    return source:close()
  end
end
error "cargo made no library in target/rock/release"
