std = "luajit"
max_line_length = 100
-- What the hosts add to the standard globals.
read_globals = { "box", "misc", "ngx", "sysbench", "vim", "wrk" }

files["tests/workloads/leak.lua"] = { ignore = { "241/scratch" } }
-- It is kept as it was when its dump was made.
files["tests/samples/tarantool/chunks.lua"] = { max_line_length = false }
