-- The tests of tests/lua hold on Windows too, where errors unwind and threads are the system's own.
for _, name in ipairs { "lifetimes", "values", "ffi", "threads", "metatypes", "jobs" } do
  dofile("tests/lua/test_" .. name .. ".lua")
end
