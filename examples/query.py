"""Fills an SQLite table with a prepared statement, and reads it through a row callback."""

import callbridge as cb

sqlite = cb.load("sqlite3", header="sqlite3.h")


def check(status):
    if status not in (sqlite.SQLITE_OK, sqlite.SQLITE_DONE):
        raise RuntimeError(cb.string(sqlite.sqlite3_errstr(status)))


def print_row(_, count, values, names):
    print(", ".join(f"{cb.string(names[i])}={cb.string(values[i])}" for i in range(count)))
    return 0


opened, prepared = sqlite.new("sqlite3 *"), sqlite.new("sqlite3_stmt *")
check(sqlite.sqlite3_open(":memory:", opened))
database = cb.gc(opened.value, sqlite.sqlite3_close_v2)
check(sqlite.sqlite3_exec(database, "create table peaks (name, height)", None, None, None))

check(sqlite.sqlite3_prepare_v2(database, "insert into peaks values (?, ?)", -1, prepared, None))
insert = cb.gc(prepared.value, sqlite.sqlite3_finalize)
for name, height in ("Ağrı", 5137), ("Erciyes", 3917):
    check(sqlite.sqlite3_bind_text(insert, 1, name, -1, sqlite.SQLITE_TRANSIENT))
    check(sqlite.sqlite3_bind_int(insert, 2, height))
    check(sqlite.sqlite3_step(insert))
    check(sqlite.sqlite3_reset(insert))

check(sqlite.sqlite3_exec(database, "select * from peaks order by height", print_row, None, None))
