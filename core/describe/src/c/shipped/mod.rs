//! The headers that callbridge carries inside itself.

use crate::target::{Os, Target};

/// A header that comes with a compiler rather than with the C library.
pub fn compiler_header(name: &str) -> Option<&'static str> {
    Some(match name {
        "float.h" => include_str!("compiler/float.h"),
        "iso646.h" => include_str!("compiler/iso646.h"),
        "limits.h" => include_str!("compiler/limits.h"),
        "stdalign.h" => include_str!("compiler/stdalign.h"),
        "stdarg.h" => include_str!("compiler/stdarg.h"),
        "stdatomic.h" => include_str!("compiler/stdatomic.h"),
        "stdbool.h" => include_str!("compiler/stdbool.h"),
        "stddef.h" => include_str!("compiler/stddef.h"),
        "stdint.h" => include_str!("compiler/stdint.h"),
        "stdnoreturn.h" => include_str!("compiler/stdnoreturn.h"),
        "arm_neon.h" => include_str!("compiler/arm_neon.h"),
        "immintrin.h" | "x86intrin.h" | "x86gprintrin.h" | "mmintrin.h" | "xmmintrin.h" | "emmintrin.h"
        | "pmmintrin.h" | "tmmintrin.h" | "smmintrin.h" | "nmmintrin.h" | "wmmintrin.h" | "ammintrin.h"
        | "mm3dnow.h" | "mm_malloc.h" | "cpuid.h" => include_str!("compiler/immintrin.h"),
        _ => return None,
    })
}

/// What stands in for a header of the C library or the Windows SDK, on a machine that lacks it.
///
/// A stand-in holds only what is the same in every such library, and never guesses a layout.
pub fn stand_in(name: &str) -> Option<&'static str> {
    iso_stand_in(name)
        .or_else(|| posix_stand_in(name))
        .or_else(|| windows_stand_in(name))
        .or_else(|| cxx_stand_in(name))
}

/// Whether a compiler for `target` would have the header that this stand-in is for.
pub fn is_native(name: &str, target: Target) -> bool {
    let of_system = if target.os == Os::Windows { windows_stand_in } else { posix_stand_in };
    iso_stand_in(name).or_else(|| of_system(name)).is_some()
}

const LIBC: &str = include_str!("stand-in/libc.h");

fn iso_stand_in(name: &str) -> Option<&'static str> {
    Some(match name {
        "assert.h" | "ctype.h" | "errno.h" | "fenv.h" | "inttypes.h" | "locale.h" | "math.h" | "setjmp.h"
        | "signal.h" | "stdio.h" | "stdlib.h" | "string.h" | "uchar.h" | "wchar.h" | "wctype.h" => LIBC,
        // These are not in the standard, but every C library has them.
        "fcntl.h" | "malloc.h" | "memory.h" | "sys/stat.h" | "sys/types.h" => LIBC,
        // A header for C++ is often C but for these.
        "cstdarg" => "#include <stdarg.h>",
        "climits" => "#include <limits.h>",
        "cstddef" | "cstdint" | "cstdio" | "cstdlib" | "cstring" | "cwchar" | "cmath" => LIBC,
        "complex.h" => "#define complex _Complex",
        "time.h" => include_str!("stand-in/time.h"),
        _ => return None,
    })
}

fn posix_stand_in(name: &str) -> Option<&'static str> {
    Some(match name {
        "alloca.h" | "dirent.h" | "dlfcn.h" | "features.h" | "pthread.h" | "strings.h" | "unistd.h"
        | "sys/select.h" | "sys/socket.h" | "sys/uio.h" | "netinet/in.h" | "arpa/inet.h" => LIBC,
        "sys/time.h" => "#include <time.h>",
        _ => return None,
    })
}

/// A header of C++'s own library declares nothing, so only what needs it fails.
fn cxx_stand_in(name: &str) -> Option<&'static str> {
    const HEADERS: &str = "algorithm any array atomic bit bitset cassert cctype cerrno cfloat charconv chrono \
        cinttypes clocale codecvt compare complex concepts condition_variable csetjmp csignal ctime cwctype deque \
        exception expected filesystem format forward_list fstream functional future initializer_list iomanip ios \
        iosfwd iostream istream iterator limits list locale map memory memory_resource mutex new numbers numeric \
        optional ostream queue random ranges ratio regex set shared_mutex source_location span sstream stack \
        stdexcept streambuf string string_view system_error thread tuple type_traits typeindex typeinfo \
        unordered_map unordered_set utility valarray variant vector";
    is_listed(name, HEADERS).then_some(if name == "ctime" { "#include <time.h>" } else { LIBC })
}

fn is_listed(name: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

/// The headers of Windows' SDK whose declarations the Win32 table has.
const WINDOWS_HEADERS: &str = "aclapi audioclient basetsd basetyps bcrypt cfgmgr32 cguid combaseapi comcat \
    commctrl commdlg d2d1 d3d10 d3d11 d3d11_1 d3d12 d3d9 d3dcommon dbghelp dbt devguid dinput dshow dsound dwmapi \
    dwrite dxgi dxgi1_2 dxgi1_3 dxgi1_4 dxgi1_5 dxgi1_6 dxgiformat errhandlingapi fileapi guiddef handleapi hidsdi \
    imm initguid iphlpapi libloaderapi memoryapi mfapi mfidl mfobjects mfreadwrite minwinbase minwindef \
    mmdeviceapi mmreg mmsystem mswsock ntsecapi oaidl objbase objidl objidlbase ocidl ole2 oleauto olectl oleidl \
    processthreadsapi propidl propsys psapi rpc rpcndr sddl sdkddkver servprov setupapi shellapi shlobj shlwapi \
    shobjidl shtypes strmif synchapi sysinfoapi timeapi tlhelp32 unknwn unknwnbase urlmon userenv vfw \
    winapifamily winbase wincodec wincon wincrypt windef windowsx winerror wingdi winhttp wininet winioctl winnls \
    winnt winreg winscard winsock winsock2 winspool winsvc winusb winuser winver ws2def ws2tcpip wtypes wtypesbase";

fn windows_stand_in(name: &str) -> Option<&'static str> {
    Some(match name {
        "windows.h" => include_str!("stand-in/windows.h"),
        _ if name.strip_suffix(".h").is_some_and(|stem| is_listed(stem, WINDOWS_HEADERS)) => {
            "#include <windows.h>"
        }
        "conio.h" | "crtdefs.h" | "direct.h" | "io.h" | "process.h" | "sal.h" | "specstrings.h" => LIBC,
        "intrin.h" => "#include <immintrin.h>",
        "tchar.h" => include_str!("stand-in/tchar.h"),
        "pshpack1.h" => "#pragma pack(push, 1)",
        "pshpack2.h" => "#pragma pack(push, 2)",
        "pshpack4.h" => "#pragma pack(push, 4)",
        "pshpack8.h" => "#pragma pack(push, 8)",
        "poppack.h" => "#pragma pack(pop)",
        _ => return None,
    })
}
