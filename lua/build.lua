-- Builds the module into target/rock/, for the Lua that runs this script. LuaRocks calls it.
local feature = jit and "luajit" or "lua" .. _VERSION:match "%d%.%d":gsub("%.", "")

local status = os.execute("cargo build --locked --release --package callbridge-lua --lib --target-dir target/rock"
  .. " --no-default-features --features module," .. feature)
assert(status == true or status == 0, "the build failed; it needs Rust's cargo on the PATH")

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
