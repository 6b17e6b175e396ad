-- Has wrk end with a line of two figures: requests a second, and the p99 in microseconds.
function _G.done(summary, latency)
  print(("%f %f"):format(summary.requests / summary.duration * 1e6, latency:percentile(99)))
end
