function love.conf(settings)
  local has_window = arg[#arg] ~= "--no-window"
  settings.window.width, settings.window.height = 256, 256
  settings.modules.window, settings.modules.graphics = has_window, has_window
  settings.modules.audio, settings.modules.joystick = false, false
end
