"""Asks Windows for its code pages, which it hands one by one to a stdcall callback."""

import callbridge as cb

kernel32 = cb.load("kernel32")
kernel32.declare("""
    #define CP_SUPPORTED 2
    typedef BOOL (CALLBACK *CODEPAGE_ENUMPROCW)(LPWSTR);
    BOOL WINAPI EnumSystemCodePagesW(CODEPAGE_ENUMPROCW, DWORD);
""")


def print_if_western_or_turkish(name):
    if cb.string(name) in ("1252", "1254"):
        print("code page", cb.string(name))
    return 1


kernel32.EnumSystemCodePagesW(print_if_western_or_turkish, kernel32.CP_SUPPORTED)
