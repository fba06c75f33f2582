"""Drives a vendor's DLL from its header, with no compiler or SDK. Run it in the folder that holds both."""

import callbridge as cb

with cb.load("./DllDeneme.dll", header="DllDeneme.h") as dll:
    print(f"version {dll.MYLIB_VERSION:#06x}")
    print("Topla", dll.Topla(15855, 98888))
    dll.Add(20, 22)
    print("g_nResult", dll.g_nResult)
