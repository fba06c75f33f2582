function love.update()
  local ok, message = pcall(require, "hosts.calls")
  print(ok and "LÖVE: passed" or message)
  love.event.quit(ok and 0 or 1)
end
