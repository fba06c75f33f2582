-- Drives a vendor's DLL from its header, with no compiler or SDK. Run it in the folder that holds both.
local cb = require "callbridge"

local dll = cb.load("./DllDeneme.dll", { header = "DllDeneme.h" })
print(("version 0x%04x"):format(dll.MYLIB_VERSION))
print("Topla " .. dll.Topla(15855, 98888))
dll.Add(20, 22)
print("g_nResult " .. dll.g_nResult)
dll:unload()
