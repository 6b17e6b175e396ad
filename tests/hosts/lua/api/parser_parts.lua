-- Uses the parser's modules as a script does, on dumps of Tarantool's own.
local memory_dump, cpu_dump = arg[1], arg[2]
local bufread, symtab = require("utils.bufread"), require("utils.symtab")
local humanize = require("memprof.humanize")

local function raises(text, ...)
  local ok, message = pcall(...)
  assert(not ok and message:find(text, 1, true), message)
end

local function file_of(bytes)
  local file = assert(io.open("bytes", "wb"))
  file:write(bytes)
  file:close()
  return bufread.new("bytes")
end

local reader = file_of("\7ab\0\229\142\38\3xyz")
assert(reader:read_octet() == 7 and reader:read_octets(3) == "ab\0")
assert(reader:read_uleb128() == 624485 and not reader:eof())
assert(reader:read_string() == "xyz" and reader:eof())
assert(reader:read_octet() == nil and reader:read_octets(1) == nil)
raises("bytes: the file is cut short at byte 11", reader.read_uleb128, reader)
raises("is negative", reader.read_octets, reader, -1)
raises("missing: No such file or directory", bufread.new, "missing")
raises("nor a file of Tarantool's", symtab.parse, file_of("hello"))
raises("expected a reader", symtab.parse, {})

-- A function at 16 from line 3, and trace 2 from its line 5, which allocates 9 bytes.
local symbol_table = "ljs\3\0\0\0" .. "\0\16\2@a\3" .. "\128"
local stream = "ljm\3\0\0\0" .. "\16\2\16\5" .. "\17\2\64\9"
reader = file_of(symbol_table .. stream .. "\6\64\9\128")
local symbols = symtab.parse(reader)
assert(symbols.lfunc[16].source == "@a" and symbols.lfunc[16].linedefined == 3)
local events = require("memprof.parse").parse(reader, symbols)
assert(symbols.trace[2].start.addr == 16 and symbols.trace[2].start.line == 5)
local trace = "TRACE [2] started at @a:5"
assert(symtab.demangle(symbols, { traceno = 2 }) == trace)
assert(symtab.demangle(symbols, { addr = 16, line = 4 }) == "@a:4")
assert(symtab.demangle(symbols, { addr = 0 }) == "INTERNAL")
local _, alloc = next(events.alloc)
local _, free = next(events.free)
local _, earlier = next(free.primary)
assert(alloc.loc == trace and alloc.num == 1 and alloc.alloc == 9 and alloc.free == 0)
assert(free.loc == "INTERNAL" and free.free == 9 and next(events.realloc) == nil)
assert(earlier.loc == trace and earlier.count == 1 and earlier.freed == 9)
local held = require("memprof.process").form_heap_delta(events)[trace]
assert(held.dbytes == 0 and held.nalloc == 1 and held.nfree == 1)

reader = file_of(symbol_table .. stream)
raises("cut short", require("memprof.parse").parse, reader, symtab.parse(reader))

reader = bufread.new(cpu_dump)
local samples = 0
for _, count in pairs(require("sysprof.parse").parse(reader, symtab.parse(reader))) do
  samples = samples + count
end
assert(samples == 250)

-- Readers that are dropped give their descriptors back: this is more than a process may hold.
for i = 1, 2000 do
  bufread.new(cpu_dump)
  if i % 50 == 0 then collectgarbage() end
end

reader = bufread.new(memory_dump)
symbols = symtab.parse(reader)
events = require("memprof.parse").parse(reader, symbols)
assert(symbols.alias[symbols.alias[1]] == "function_alias_1")
humanize.profile_info(events, {})
humanize.leak_info(require("memprof.process").form_heap_delta(events), {})
humanize.aliases(symbols)
