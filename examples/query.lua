-- Fills an SQLite table with a prepared statement, and reads it through a row callback.
local cb = require "callbridge"

local sqlite = cb.load("sqlite3", { header = "sqlite3.h" })

local function check(status)
  if status ~= sqlite.SQLITE_OK and status ~= sqlite.SQLITE_DONE then
    error(cb.string(sqlite.sqlite3_errstr(status)))
  end
end

local function print_row(_, count, values, names)
  local cells = {}
  for i = 0, count - 1 do cells[i + 1] = cb.string(names[i]) .. "=" .. cb.string(values[i]) end
  print(table.concat(cells, ", "))
  return 0
end

local opened, prepared = sqlite:new "sqlite3 *", sqlite:new "sqlite3_stmt *"
check(sqlite.sqlite3_open(":memory:", opened))
local database = cb.gc(opened.value, sqlite.sqlite3_close_v2)
check(sqlite.sqlite3_exec(database, "create table peaks (name, height)", nil, nil, nil))

check(sqlite.sqlite3_prepare_v2(database, "insert into peaks values (?, ?)", -1, prepared, nil))
local insert = cb.gc(prepared.value, sqlite.sqlite3_finalize)
for name, height in pairs { ["Ağrı"] = 5137, Erciyes = 3917 } do
  check(sqlite.sqlite3_bind_text(insert, 1, name, -1, sqlite.SQLITE_TRANSIENT))
  check(sqlite.sqlite3_bind_int(insert, 2, height))
  check(sqlite.sqlite3_step(insert))
  check(sqlite.sqlite3_reset(insert))
end

check(sqlite.sqlite3_exec(database, "select * from peaks order by height", print_row, nil, nil))
