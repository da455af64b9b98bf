-- Weir sends no retry-after for a plain limit. No wait helps with a limit of 0.
function envoy_on_response(response)
  local headers = response:headers()
  if headers:get("x-envoy-ratelimited") and not headers:get("retry-after") then
    local reset, limit = headers:get("x-ratelimit-reset"), headers:get("x-ratelimit-limit")
    if reset and reset:find("^[1-9]%d*$") and limit and limit:find("^[1-9]") then
      headers:add("retry-after", reset)
    end
  end
end
