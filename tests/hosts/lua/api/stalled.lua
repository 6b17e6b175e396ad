-- Allocates far more than can wait for a pipe that nobody reads until the end.
assert(os.execute("mkfifo pipe") == 0)
local reader = assert(io.popen("exec <pipe; until [ -e go ]; do sleep 0.05; done; cat >/dev/null"))
jit.off()
assert(misc.memprof.start("pipe"))
for _ = 1, 3e6 do local _ = {} end
assert(io.open("go", "w")):close()
print(misc.memprof.stop())
reader:close()
