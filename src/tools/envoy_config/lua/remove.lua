-- Removes all that CGI or PHP would take for `name`, as x_user for x-user, but no counted header.
local function remove(headers, name)
  local found, plain = {}, name:gsub("%W", "-")
  for key in pairs(headers) do
    if #key == #name and not COUNTED[key] and key:gsub("%W", "-") == plain then
      table.insert(found, key)
    end
  end
  for _, key in ipairs(found) do
    headers:remove(key)
  end
end
