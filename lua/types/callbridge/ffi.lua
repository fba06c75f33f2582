---@meta callbridge.ffi

---LuaJIT's `ffi` API.
---@class callbridge.ffi
---@field C table<string, any> The names in this process.
---@field os string
---@field arch string
---@field cdef fun(declarations: string, ...)
---@field load fun(name: string, global?: boolean): table<string, any>
---@field new fun(type: callbridge.TypeLike, ...): any
---@field typeof fun(type: callbridge.TypeLike|callbridge.Data, ...): callbridge.Type
---@field cast fun(type: callbridge.TypeLike, value: any): any
---@field metatype fun(type: callbridge.TypeLike, metatable: table): callbridge.Type
---@field gc fun(data: callbridge.Data?, finalizer: function?): any
---@field sizeof fun(type: callbridge.TypeLike|callbridge.Data, count?: integer): integer?
---@field alignof fun(type: callbridge.TypeLike|callbridge.Data): integer
---@field offsetof fun(type: callbridge.TypeLike|callbridge.Data, field: string): integer?, integer?, integer?
---@field istype fun(type: callbridge.TypeLike, value: any): boolean
---@field errno fun(value?: integer): integer
---@field poll fun(): integer Runs the callbacks that came from C while the script was running.
---@field string fun(pointer: any, size?: integer): string
---@field copy fun(target: any, source: any, size?: integer)
---@field fill fun(target: any, size: integer, byte?: integer)
---@field abi fun(parameter: string): boolean
---@field tonumber fun(value: any, base?: integer): number? `tonumber` that knows C data.
---@field type fun(value: any): string `type` that knows C data.
---@field install fun(): callbridge.ffi Makes this `require "ffi"`, and adds the rest that LuaJIT's programs expect.
local ffi = {}

return ffi
