-- Opens every script that has modules. src/redis/script.rs puts each module into `run_module`, as
-- a branch that returns. Redis runs all of a script for each call, and a branch that is not taken
-- costs it far less than a function that is not called.
-- luacheck: ignore 211/require

local loaded = {}
local require

local function run_module(path)
  -- The modules go here.
  error("no module " .. path)
end

function require(path)
  local module = loaded[path]
  if not module then
    module = run_module(path)
    loaded[path] = module
  end
  return module
end
