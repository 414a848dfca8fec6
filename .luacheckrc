-- Redis runs Lua 5.1, and adds these names.
std = "lua51"
read_globals = { "redis", "KEYS", "ARGV", "bit", "cjson", "cmsgpack", "struct" }
max_line_length = 120

local function sources(folder)
  local found = {}
  for file in require("lfs").dir(folder) do
    local name = file:match("^(.+)%.lua$")
    if name then
      found[name] = "\n" .. assert(io.open(folder .. "/" .. file)):read("*a")
    end
  end
  return found
end

-- A helper is pasted in place of a script's `-- uses:` line, so what follows it sees its top-level
-- locals. Helpers may use each other; a script sees only those that it names.
local offered, all = {}, {}
for helper, source in pairs(sources("lua/lib")) do
  offered[helper] = {}
  local unused = {}
  for name in source:gsub("\nlocal function ", "\nlocal "):gmatch("\nlocal ([%w_]+)") do
    table.insert(offered[helper], name)
    table.insert(all, name)
    table.insert(unused, "2[14]1/" .. name)
  end
  files["lua/lib/" .. helper .. ".lua"] = { read_globals = all, ignore = unused }
end

for script, source in pairs(sources("lua")) do
  local visible = {}
  for helpers in source:gmatch("\n *%-%- uses:([^\n]*)") do
    for helper in helpers:gmatch("%S+") do
      for _, name in ipairs(assert(offered[helper], script .. " uses an unknown helper: " .. helper)) do
        table.insert(visible, name)
      end
    end
  end
  files["lua/" .. script .. ".lua"] = { read_globals = visible }
end
