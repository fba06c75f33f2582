std = "max"
max_line_length = 120
files["lua/types"] = { unused = false }
files["tests/lua/hosts"] = { read_globals = { "vim" }, globals = { "love" } }
files["examples/love"] = { globals = { "love" } }
files["tests/bench/love"] = { globals = { "love" } }
