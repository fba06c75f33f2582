rockspec_format = "3.0"
package = "callbridge"
version = "scm-1"
source = { url = "." } -- for `luarocks make` in a checkout
description = {
  summary = "Load any shared library and call it from a C signature or header, with checked values",
  detailed = "It includes callbridge.ffi, which is LuaJIT's ffi API for every Lua. Building it needs Rust.",
  license = "MIT OR Apache-2.0",
  labels = { "ffi" },
}
dependencies = { "lua >= 5.1, < 5.6" }
build = {
  type = "command",
  build_command = '"$(LUA)" lua/build.lua',
  install = { lib = { callbridge = "target/rock/callbridge.so", helper = "target/rock/helper/callbridge-helper" } },
  platforms = {
    windows = {
      install = {
        lib = { callbridge = "target/rock/callbridge.dll", helper = "target/rock/helper/callbridge-helper.exe" },
      },
    },
  },
}
