/* A hand-written module: the least that a call can cost in Lua. */
#include <lauxlib.h>

#include "bench.h"
void map_in_c(void);

#define GLUE(name, results, body) static int glue_##name(lua_State *L) { return body, results; }
#define I(i) luaL_checkinteger(L, i)
#define N(i) luaL_checknumber(L, i)

GLUE(nothing, 0, nothing())
GLUE(map_in_c, 0, map_in_c())
GLUE(add, 1, lua_pushinteger(L, add(I(1), I(2))))
GLUE(multiply, 1, lua_pushnumber(L, multiply(N(1), N(2))))
GLUE(mixed, 1, lua_pushnumber(L, mixed(I(1), N(2), I(3), N(4), I(5), N(6), I(7), N(8))))
GLUE(add_ten, 1, lua_pushinteger(L, add_ten(I(1), I(2), I(3), I(4), I(5), I(6), I(7), I(8), I(9), I(10))))
GLUE(first_byte, 1, lua_pushinteger(L, first_byte(luaL_checkstring(L, 1))))

#define ENTRY(name) {#name, glue_##name}
static const luaL_Reg functions[] = {
    ENTRY(nothing), ENTRY(map_in_c), ENTRY(add), ENTRY(multiply), ENTRY(mixed), ENTRY(add_ten), ENTRY(first_byte),
    {NULL, NULL},
};

int luaopen_glue(lua_State *L) { return luaL_newlib(L, functions), 1; }
