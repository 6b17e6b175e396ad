-- Crashes for real, after many samples.
require("common").work_as("before", 0.2)
require("ffi").cast("int *", 8)[0] = 1
