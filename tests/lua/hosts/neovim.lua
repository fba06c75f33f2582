local ok, message = pcall(require, "hosts.calls")
io.stdout:write(ok and "Neovim: passed" or message, "\n")
vim.cmd(ok and "quit" or "cquit")
