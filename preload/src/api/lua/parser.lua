-- The modules of Tarantool's parsers, as faces of ljprof's own. Runs in the host's VM, once one of
-- them is required, and returns them all by name.

---@type fun(operation: string, file: integer, text: string): true|nil, any, any, any
local native = ...

---@class Location
---@field addr? integer
---@field line? integer
---@field traceno? integer

---@class Symbols
---@field lfunc table<integer, {source: string, linedefined: integer}>
---@field trace table<integer, {start: Location}>
---@field alias table<integer|string, string> Chunk names by number, and aliases by chunk name.

---@alias Overridden {loc: string, count: integer, allocated: integer, freed: integer}
---@alias Row {loc: string, num: integer, alloc: integer, free: integer, primary: Overridden[]}
---@alias Events {alloc: Row[], realloc: Row[], free: Row[]}
---@alias HeapDelta table<string, {dbytes: integer, nalloc: integer, nfree: integer}>
---@alias Config {human_readable: boolean?}

---@class File
---@field number integer
---@field path string
---@field guard userdata Closes the file when it is collected.

local NO_FILE = 0

--- By the readers and the symbols that came from them.
---@type table<Reader|Symbols, File>
local files = setmetatable({}, { __mode = "k" })

---@param owner Reader|Symbols
---@param operation string
---@param text? string
---@return any, any, any
local function read(owner, operation, text)
  local file = files[owner]
  if not file then
    error("expected a reader from ljprof's utils.bufread, or symbols from its utils.symtab", 0)
  end
  local ok, first, second, third = native(operation, file.number, text or "")
  if not ok then
    error(file.path .. ": " .. first, 0)
  end
  return first, second, third
end

---@param operation string
---@param packed string
---@return any
local function compute(operation, packed)
  local ok, result = native(operation, NO_FILE, packed)
  return ok and result or error(result, 0)
end

-- Tables reach Rust packed into one string, which `Packed` in tables.rs reads.

---@param number number
---@return string
local function pack_number(number)
  return ("%.0f "):format(number)
end

---@param text string
---@param ... number
---@return string
local function pack(text, ...)
  return pack_number(#text) .. text .. ("%.0f "):rep(select("#", ...)):format(...)
end

---@param items table
---@param pack_item fun(value: any, key: any): string
---@return string
local function pack_all(items, pack_item)
  local packed = {}
  for key, value in pairs(items) do
    packed[#packed + 1] = pack_item(value, key)
  end
  return pack_number(#packed) .. table.concat(packed)
end

---@param rows Row[]
---@return string
local function pack_rows(rows)
  return pack_all(rows, function(row)
    return pack(row.loc, row.num, row.alloc, row.free) .. pack_all(row.primary, function(earlier)
      return pack(earlier.loc, earlier.count, earlier.allocated, earlier.freed)
    end)
  end)
end

---@param events Events
---@return string
local function pack_events(events)
  return pack_rows(events.alloc) .. pack_rows(events.realloc) .. pack_rows(events.free)
end

---@class Reader
local bufread = {}

---@param path string
---@return Reader
function bufread.new(path)
  if type(path) ~= "string" then
    error("expected a path, got " .. type(path), 2)
  end
  local ok, number = native("open", NO_FILE, path)
  if not ok then
    error(path .. ": " .. number, 0)
  end
  local reader, guard = setmetatable({}, { __index = bufread }), newproxy(true)
  getmetatable(guard).__gc = function() native("close", number, "") end
  files[reader] = { number = number, path = path, guard = guard }
  return reader
end

---@return integer? octet Nil at the end of the file.
function bufread:read_octet() return (read(self, "octet")) end

---@param count integer
---@return string? octets Nil if the file ends first.
function bufread:read_octets(count) return (read(self, "octets", pack_number(count))) end

---@return integer
function bufread:read_uleb128() return (read(self, "number")) end

---@return string
function bufread:read_string() return (read(self, "text")) end

---@return boolean
function bufread:eof() return (read(self, "eof")) end

local symtab = {}

---@param reader Reader
---@return Symbols
function symtab.parse(reader)
  local symbols = read(reader, "symbols")
  files[symbols] = files[reader]
  return symbols
end

---@param fields Location
---@return Location
function symtab.loc(fields)
  return { addr = fields.addr or 0, line = fields.line or 0, traceno = fields.traceno or 0 }
end

---@param symbols Symbols
---@param location Location
---@return string
function symtab.demangle(symbols, location)
  local at = symtab.loc(location)
  local packed = pack_number(at.addr) .. pack_number(at.line) .. pack_number(at.traceno)
  return (read(symbols, "describe", packed))
end

--- Adds the stream's own symbols to `symbols`.
---@param operation string
---@param reader Reader
---@param symbols Symbols
---@return any result
---@return string? warning That the file is cut short.
local function read_stream(operation, reader, symbols)
  if files[symbols] ~= files[reader] then
    error("expected the symbols that ljprof's utils.symtab has parsed from this reader", 0)
  end
  local result, latest, cut = read(reader, operation)
  for kind, entries in pairs(latest) do
    for key, entry in pairs(entries) do
      symbols[kind][key] = entry
    end
  end
  return result, cut and files[reader].path .. ": " .. cut
end

---@param operation string
---@return {parse: fun(reader: Reader, symbols: Symbols): any}
local function parser(operation)
  return {
    parse = function(reader, symbols)
      local result, cut = read_stream(operation, reader, symbols)
      return cut and error(cut, 0) or result
    end,
  }
end

local process = {}

--- A place that it does not list reads as zeros.
---@param events Events
---@return HeapDelta
function process.form_heap_delta(events)
  return setmetatable(compute("delta", pack_events(events)), {
    __index = function() return { dbytes = 0, nalloc = 0, nfree = 0 } end,
  })
end

---@param lines string
local function print_lines(lines)
  for line in lines:gmatch("(.-)\n") do
    print(line)
  end
end

---@param operation string
---@param packed string
---@param config? Config
local function print_report(operation, packed, config)
  local units = pack_number(config and config.human_readable and 1 or 0)
  print_lines(compute(operation, packed .. units))
end

local humanize = {}

---@param rows Row[]
---@param config? Config
function humanize.render(rows, config)
  print_report("rows_report", pack_rows(rows), config)
end

---@param events Events
---@param config? Config
function humanize.profile_info(events, config)
  print_report("events_report", pack_events(events), config)
end

---@param delta HeapDelta
---@param config? Config
function humanize.leak_info(delta, config)
  print_report("delta_report", pack_all(delta, function(held, place)
    return pack(place, held.dbytes, held.nalloc, held.nfree)
  end), config)
end

---@param symbols Symbols
function humanize.aliases(symbols)
  local packed = {}
  for number, source in ipairs(symbols.alias) do
    packed[number] = pack(source)
  end
  print_report("aliases_report", pack_number(#packed) .. table.concat(packed))
end

---@param words string[]
---@param flags string[]
---@param usage string
---@return string? path Nil for `--help`.
---@return table<string, true> chosen
local function parse_arguments(words, flags, usage)
  local paths, chosen = {}, {}
  for _, word in ipairs(words) do
    for _, flag in ipairs(flags) do
      chosen[flag] = chosen[flag] or word == flag or nil
    end
    if word == "--help" or word == "-h" then
      return nil, chosen
    elseif not word:find("^%-.") then
      paths[#paths + 1] = word
    elseif not chosen[word] then
      error(("unknown option %s\n%s"):format(word, usage), 0)
    end
  end
  return #paths == 1 and paths[1] or error("expected one file\n" .. usage, 0), chosen
end

--- Like Tarantool's, a command ends the process, which would otherwise go on to read stdin.
---@param name string
---@param flags string[]
---@param operation string
---@param show fun(result: any, symbols: Symbols, chosen: table<string, true>)
---@return fun(arguments: string[]|string)
local function command(name, flags, operation, show)
  local options = table.concat(flags, " "):gsub("(%S+) ?", "[%1] ")
  local usage = ("usage: HOST -e 'require(%q)(arg)' - %sFILE"):format(name, options)
  local function run(arguments)
    local words = type(arguments) == "table" and arguments or { arguments }
    local path, chosen = parse_arguments(words, flags, usage)
    if not path then
      return print(usage)
    end
    local reader = bufread.new(path)
    local symbols = symtab.parse(reader)
    local result, cut = read_stream(operation, reader, symbols)
    show(result, symbols, chosen)
    return cut and "warning: " .. cut
  end
  return function(arguments)
    local ok, message = pcall(run, arguments)
    if message then
      io.stderr:write(name, ": ", tostring(message), "\n")
    end
    os.exit(ok and 0 or 1)
  end
end

---@param events Events
---@param symbols Symbols
---@param chosen table<string, true>
local function show_memory(events, symbols, chosen)
  local config = { human_readable = chosen["--human-readable"] }
  if not chosen["--leak-only"] then
    humanize.profile_info(events, config)
  end
  humanize.leak_info(process.form_heap_delta(events), config)
  humanize.aliases(symbols)
end

return {
  ["memprof"] = command("memprof", { "--leak-only", "--human-readable" }, "memory", show_memory),
  ["memprof.humanize"] = humanize,
  ["memprof.parse"] = parser("memory"),
  ["memprof.process"] = process,
  ["sysprof"] = command("sysprof", {}, "cpu_report", print_lines),
  ["sysprof.parse"] = parser("cpu"),
  ["utils.bufread"] = bufread,
  ["utils.symtab"] = symtab,
}
