---@meta callbridge

---A C pointer, array, struct, union or box. Arrays index from 0, and a box's contents are `value`.
---@class callbridge.Data
---@field [string] any
---@field [integer] any
---@operator add(integer): callbridge.Data
---@operator sub(integer): callbridge.Data
---@operator sub(callbridge.Data): integer
---@operator len: integer
---@operator concat(any): string
---@overload fun(...): any

---A C type. Calling it makes owned memory.
---@class callbridge.Type
---@overload fun(...): callbridge.Data

---@alias callbridge.TypeLike string|callbridge.Type

---@class callbridge.LoadOptions
---@field header? string|string[] Headers to read.
---@field package? string|string[] Packages of pkg-config, to take folders and macros from.
---@field include_dirs? string|string[] Folders to look for headers in.
---@field defines? table<string, string|number|boolean>|string[] Macros to define first: by name, or as "NAME=VALUE".
---@field search_dirs? string|string[] Folders to look for the library and its dependencies in.
---@field symbols? string[] From static archives, link only what these names need.
---@field global_symbols? boolean Whether libraries loaded later may use its symbols.
---@field encoding? string The encoding of its `char` text, such as "ansi" or "gbk".
---@field resolver? function Gives the address of a function that is not exported, from its name.
---@field isolated? boolean|callbridge.Library Whether it gets a helper process, or whose helper it joins.
---@field timeout? number The seconds that each call may take, in a helper process.
---@field blocking? boolean Has no effect in Lua.

---@class callbridge.FuncOptions
---@field fails_on? integer|boolean|string The result that raises the system's error, or a comparison such as "< 0".
---@field encoding? string The encoding of its `char` text.
---@field free? function The C function that frees the result.
---@field blocking? boolean Has no effect in Lua.

---A loaded library. Its fields are the declared C names, and `lib "new"` is the C name `new`.
---@class callbridge.Library
---@field [string] any
---@overload fun(name: string): any
local Library = {}

---Binds a function by its prototype, by its declared name, or by a name or ordinal and a signature.
---@param name string|integer
---@param signature? callbridge.TypeLike
---@param options? callbridge.FuncOptions
---@return function
---@overload fun(self, prototype: string, options: callbridge.FuncOptions): function
function Library:func(name, signature, options) end

---An exported variable, whose contents are its `value`.
---@param name string
---@param type? callbridge.TypeLike
---@return callbridge.Data
function Library:var(name, type) end

---Reads C declarations.
---@param text string
function Library:declare(text) end

---Reads a header.
---@param header string
---@param options? { package?: string|string[], include_dirs?: string|string[], defines?: table }
function Library:include(header, options) end

---Reads a type in this library's declarations.
---@param text callbridge.TypeLike
---@return callbridge.Type
function Library:type(text) end

---Zeroed, owned memory of a type from this library's declarations.
---@param type callbridge.TypeLike
---@param init? any
---@return callbridge.Data
function Library:new(type, init) end

---Like `cb.cast`, with the type read in this library's declarations.
---@param type callbridge.TypeLike
---@param value any
---@return any
function Library:cast(type, value) end

---Like `cb.callback`, with the type read in this library's declarations.
---@param type callbridge.TypeLike
---@param fn function
---@param options? { error?: any, unwind?: boolean }
---@return callbridge.Data
function Library:callback(type, fn, options) end

---Unloads it. The result is false if something else still holds it in the process.
---@return boolean
function Library:unload() end

---@class callbridge
---@field version string
local cb = {}

---Loads a library by its path or bare name. A list links static archives, and nil is this process.
---@param name? string|string[]
---@param options? callbridge.LoadOptions
---@return callbridge.Library
function cb.load(name, options) end

---Zeroed, owned memory.
---@param type callbridge.TypeLike
---@param init? any
---@return callbridge.Data
function cb.new(type, init) end

---The C cast. A pointer keeps its owner and bounds, and an integer wraps.
---@param type callbridge.TypeLike
---@param value any
---@return any
function cb.cast(type, value) end

---A number that keeps its C type, so that a variadic call passes it as that.
---@param type callbridge.TypeLike
---@param value number
---@return any
function cb.typed(type, value) end

---A pointer to `data`, or to one of its fields.
---@param data callbridge.Data
---@param field? string
---@return callbridge.Data
function cb.addressof(data, field) end

---The address that a value stands for.
---@param value callbridge.Data|function|nil
---@return integer
function cb.address(value) end

---@param value callbridge.TypeLike|callbridge.Data|function
---@return callbridge.Type
function cb.typeof(value) end

---@param type callbridge.TypeLike|callbridge.Data
---@return integer
function cb.sizeof(type) end

---@param type callbridge.TypeLike|callbridge.Data
---@return integer
function cb.alignof(type) end

---@param type callbridge.TypeLike|callbridge.Data
---@param field string A name, or a path such as `corners[1].x`.
---@return integer
function cb.offsetof(type, field) end

---@class callbridge.Field
---@field name string
---@field type callbridge.Type
---@field offset integer In bytes. For a bit-field, the byte that holds its lowest bit.
---@field bit_offset? integer A bit-field's lowest bit in that byte.
---@field bit_width? integer

---The members of a struct or union, or the names and values of an enum.
---@param type callbridge.TypeLike|callbridge.Data
---@return callbridge.Field[]|table<string, integer>
function cb.fields(type) end

---A copy of C data as tables, numbers and strings. The pointers in it are not followed.
---@param data any
---@return any
function cb.unpack(data) end

---A copy of C characters as UTF-8: `length` of them, or those before the NUL.
---@param pointer callbridge.Data
---@param length? integer
---@param options? { encoding: string }
---@return string
---@overload fun(pointer: callbridge.Data, options: { encoding: string }): string
---@overload fun(pointer: nil, length?: integer): nil
function cb.string(pointer, length, options) end

---A copy of C memory.
---@param pointer callbridge.Data
---@param size? integer
---@return string
---@overload fun(pointer: nil, size?: integer): nil
function cb.bytes(pointer, size) end

---The same memory as an array of bytes.
---@param pointer callbridge.Data
---@param size? integer
---@return callbridge.Data
function cb.buffer(pointer, size) end

---The elements from `start` up to but not including `stop`, as an array over the same memory.
---@param array callbridge.Data
---@param start? integer
---@param stop? integer
---@return callbridge.Data
function cb.slice(array, start, stop) end

---`pairs` for an array, a struct or a library, in every version of Lua.
---@param value callbridge.Data|callbridge.Library
---@return fun(): any, any
function cb.pairs(value) end

---A pointer that calls `destructor` with this one, when it is freed or collected.
---@param pointer callbridge.Data?
---@param destructor function
---@return callbridge.Data
function cb.gc(pointer, destructor) end

---A `void *` that stands for any value. The value lives as long as the handle, or memory that holds it.
---@param value any
---@return callbridge.Data
function cb.handle(value) end

---The value that `cb.handle` was given, from any pointer that has the handle's address.
---@param pointer callbridge.Data|lightuserdata
---@return any
function cb.from_handle(pointer) end

---A C++ or COM object whose virtual methods are those of `object`.
---@param type callbridge.Type|string
---@param object table|userdata
---@return callbridge.Data
function cb.implement(type, object) end

---A new COM object. Its class is a `GUID` or a ProgID.
---@param class callbridge.Data|string
---@param interface callbridge.Type
---@return callbridge.Data
function cb.create(class, interface) end

---Another interface of a COM object.
---@param object callbridge.Data
---@param interface callbridge.Type|string
---@return callbridge.Data
function cb.query(object, interface) end

---Releases owned memory, a `gc` pointer, a handle or a callback now.
---@param data callbridge.Data
function cb.free(data) end

---A C function pointer. Once C has it, it lives until it is freed.
---@param type callbridge.TypeLike
---@param fn function
---@param options? { error?: any, unwind?: boolean } What C gets when `fn` fails, or that it is left at once.
---@return callbridge.Data
function cb.callback(type, fn, options) end

---Runs the callbacks that came from C while the script was running, and counts them.
---@return integer
function cb.poll() end

---A call that runs on another thread.
---@class callbridge.Job
---@field done fun(self: callbridge.Job): boolean Runs the callbacks that wait, and says whether the call has ended.
---@field wait fun(self: callbridge.Job): ... Waits, and returns the call's results or raises its error.

---Runs a C function on another thread, while the script goes on.
---@param fn function|callbridge.Data
---@param ... any
---@return callbridge.Job
function cb.start(fn, ...) end

---Gives a struct or union type metamethods, for its values and for pointers to it.
---@param type callbridge.TypeLike
---@param metatable table
---@return callbridge.Type
function cb.metatype(type, metatable) end

---On LuaJIT: a library's names as values of LuaJIT's own FFI. Its calls are compiled, and have only LuaJIT's checks.
---@param name? string|string[]
---@param options? callbridge.LoadOptions
---@return table<string, any>
function cb.luajit(name, options) end

---The next argument in a `va_list` that a callback received.
---@param list callbridge.Data
---@param type callbridge.TypeLike
---@return any
function cb.va_arg(list, type) end

---A function for a raw function pointer.
---@param address integer|callbridge.Data|function
---@param signature callbridge.TypeLike
---@param options? callbridge.FuncOptions
---@return function
function cb.func(address, signature, options) end

---Calls a C function over arrays in one native loop. `{ out = array }` may follow them.
---@param fn function
---@param ... any
---@return callbridge.Data
function cb.map(fn, ...) end

---`errno` as this thread's last call left it. A `value` sets it for the next.
---@param value? integer
---@return integer
function cb.errno(value) end

---Like `errno`, for `GetLastError()`.
---@param value? integer
---@return integer
function cb.last_error(value) end

---A function's prototype and origin, or what `tostring` gives for a library, a type or data.
---@param value any
---@return string
function cb.describe(value) end

---What a library or a file of any platform offers.
---@param library string|callbridge.Library
---@return table[]
function cb.exports(library) end

---What it needs, by library.
---@param library string|callbridge.Library
---@return table[]
function cb.imports(library) end

---Whether it would load, and what would stop it.
---@param library string|callbridge.Library
---@param options? { search_dirs: string|string[] }
---@return { would_load: boolean, text: string, problems: table[], dependencies: table[] }
function cb.diagnose(library, options) end

return cb
