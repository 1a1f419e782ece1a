-- Posts each of some files in turn, and prints the totals as one line of JSON.
-- The arguments are the Content-Type, the Accept header and the files.
-- There is no `response` function: with one, wrk would copy every reply.

local function contents(path)
  local file = assert(io.open(path, "rb"))
  local bytes = file:read("*a")
  file:close()
  return bytes
end

function init(args)
  wrk.method = "POST"
  wrk.headers["Content-Type"], wrk.headers["Accept"] = args[1], args[2]
  if #args == 3 then
    -- With no `request` function, wrk builds the request once and never copies it again.
    wrk.body = contents(args[3])
    return
  end
  local requests, sent = {}, 0
  for index = 3, #args do
    requests[#requests + 1] = wrk.format(nil, nil, nil, contents(args[index]))
  end
  function request()
    sent = sent + 1
    return requests[sent % #requests + 1]
  end
end

function done(summary, latency)
  local e = summary.errors
  print(string.format(
    '{"requests": %d, "seconds": %f, "errors": %d, "median": %f, "p99": %f}',
    summary.requests, summary.duration / 1e6, e.connect + e.read + e.write + e.status + e.timeout,
    latency:percentile(50) / 1e6, latency:percentile(99) / 1e6))
end
