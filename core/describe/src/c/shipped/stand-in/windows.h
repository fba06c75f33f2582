/* Stands in for the Windows SDK. Its scalar types and handles, such as DWORD, are built in.
   The Win32 table has the rest, in the builds that carry it. What is written here serves the others too. */
#pragma once

#include <stdarg.h>
#include <stdlib.h>
#include <tchar.h>

#define _WINDOWS_
#define _INC_WINDOWS
#define _WINDEF_
#define _WINNT_
#define GUID_DEFINED

#define WINAPI_FAMILY_PARTITION(partitions) (partitions)
#define WINAPI_PARTITION_DESKTOP 1
#define WINAPI_PARTITION_APP 1

#define WINAPI __stdcall
#define WINAPIV __cdecl
#define APIENTRY __stdcall
#define CALLBACK __stdcall
#define NTAPI __stdcall
#define PASCAL __stdcall
#define pascal __stdcall
#define STDAPICALLTYPE __stdcall
#define STDMETHODCALLTYPE __stdcall
#define STDAPI extern HRESULT __stdcall
#define STDAPI_(type) extern type __stdcall
#define EXTERN_C extern
#define FORCEINLINE static inline
#define DECLSPEC_ALIGN(bytes) __attribute__((aligned(bytes)))
#define DECLARE_HANDLE(name) typedef struct name##__ *name
#define DEFINE_GUID(name, ...) const GUID name = {__VA_ARGS__}
#define EXTERN_GUID DEFINE_GUID
#define CONST const
#define DECLSPEC_SELECTANY
#define DECLSPEC_NOVTABLE
#define DECLSPEC_NOTHROW
#define DECLSPEC_XFGVIRT(interface, method)
#define DECLSPEC_UUID(text) __declspec(uuid(text))

/* COM, as MIDL's headers and those written by hand declare it in C. */
#define __RPCNDR_H_VERSION__ 475
#define __RPC_FAR
#define __RPC_USER __stdcall
#define __RPC_STUB __stdcall
#define interface struct
#define MIDL_INTERFACE(text) struct DECLSPEC_UUID(text)
#define BEGIN_INTERFACE
#define END_INTERFACE
#define CONST_VTBL const
#define STDMETHODIMP HRESULT __stdcall
#define STDMETHODIMP_(type) type __stdcall
#define STDMETHOD(method) STDMETHOD_(HRESULT, method)
#define DECLARE_INTERFACE_IID_(name, base, text) DECLARE_INTERFACE_(name, base)
#ifdef __cplusplus
#define STDMETHOD_(type, method) virtual type __stdcall method
#define PURE = 0
#define THIS_
#define THIS void
#define DECLARE_INTERFACE(name) struct name
#define DECLARE_INTERFACE_(name, base) struct name : public base
#else
#define STDMETHOD_(type, method) type (__stdcall *method)
#define PURE
#define THIS_ INTERFACE *This,
#define THIS INTERFACE *This
#define DECLARE_INTERFACE(name) \
    typedef struct name { const struct name##Vtbl *lpVtbl; } name; \
    typedef struct name##Vtbl name##Vtbl; \
    struct name##Vtbl
#define DECLARE_INTERFACE_(name, base) DECLARE_INTERFACE(name)
#endif

#ifndef TRUE
#define FALSE 0
#define TRUE 1
#endif
#define MAX_PATH 260
#define ANYSIZE_ARRAY 1
#define INFINITE 0xFFFFFFFF
#define INVALID_HANDLE_VALUE ((HANDLE)(LONG_PTR)-1)
#define WM_USER 0x0400
#define WM_APP 0x8000
#define ERROR_SUCCESS ((LONG)0)
#define S_OK ((HRESULT)0)
#define S_FALSE ((HRESULT)1)
#define E_NOTIMPL ((HRESULT)0x80004001)
#define E_POINTER ((HRESULT)0x80004003)
#define E_FAIL ((HRESULT)0x80004005)
#define E_OUTOFMEMORY ((HRESULT)0x8007000E)
#define E_INVALIDARG ((HRESULT)0x80070057)

#define SUCCEEDED(result) ((HRESULT)(result) >= 0)
#define FAILED(result) ((HRESULT)(result) < 0)
#define MAKE_HRESULT(severity, facility, code) \
    ((HRESULT)((ULONG)(severity) << 31 | (ULONG)(facility) << 16 | (ULONG)(code)))
#define HRESULT_CODE(result) ((result) & 0xFFFF)
#define HRESULT_FACILITY(result) ((result) >> 16 & 0x1FFF)
#define HRESULT_FROM_WIN32(code) ((HRESULT)(code) <= 0 ? (HRESULT)(code) : MAKE_HRESULT(1, 7, (code) & 0xFFFF))
#define CTL_CODE(device, function, method, access) ((DWORD)(device) << 16 | (access) << 14 | (function) << 2 | (method))
#define MAKEFOURCC(a, b, c, d) ((DWORD)(BYTE)(a) | (DWORD)(BYTE)(b) << 8 | (DWORD)(BYTE)(c) << 16 | (DWORD)(BYTE)(d) << 24)
#define MAKEWORD(low, high) ((WORD)((BYTE)(low) | (BYTE)(high) << 8))
#define MAKELONG(low, high) ((LONG)((WORD)(low) | (DWORD)(WORD)(high) << 16))
#define LOWORD(value) ((WORD)(DWORD_PTR)(value))
#define HIWORD(value) ((WORD)((DWORD_PTR)(value) >> 16))
#define LOBYTE(value) ((BYTE)(DWORD_PTR)(value))
#define HIBYTE(value) ((BYTE)((DWORD_PTR)(value) >> 8))
#define RGB(red, green, blue) ((COLORREF)((BYTE)(red) | (BYTE)(green) << 8 | (BYTE)(blue) << 16))
#define TEXT(text) __T(text)

typedef unsigned char byte;
#if defined UNICODE || defined _UNICODE
typedef LPWSTR LPTSTR, PTSTR;
typedef LPCWSTR LPCTSTR, PCTSTR;
#else
typedef LPSTR LPTSTR, PTSTR;
typedef LPCSTR LPCTSTR, PCTSTR;
#endif

typedef struct _GUID {
    DWORD Data1;
    WORD Data2, Data3;
    BYTE Data4[8];
} GUID, IID, CLSID, *LPGUID;
typedef const GUID *LPCGUID, *REFGUID, *REFIID, *REFCLSID;

typedef struct tagPOINT { LONG x, y; } POINT, *PPOINT, *LPPOINT;
typedef struct tagSIZE { LONG cx, cy; } SIZE, *PSIZE, *LPSIZE;
typedef struct tagRECT { LONG left, top, right, bottom; } RECT, *PRECT, *LPRECT;
typedef const RECT *LPCRECT;

typedef struct _FILETIME { DWORD dwLowDateTime, dwHighDateTime; } FILETIME, *PFILETIME, *LPFILETIME;

typedef struct _SYSTEMTIME {
    WORD wYear, wMonth, wDayOfWeek, wDay, wHour, wMinute, wSecond, wMilliseconds;
} SYSTEMTIME, *PSYSTEMTIME, *LPSYSTEMTIME;

typedef union _LARGE_INTEGER {
    struct { DWORD LowPart; LONG HighPart; };
    struct { DWORD LowPart; LONG HighPart; } u;
    LONGLONG QuadPart;
} LARGE_INTEGER, *PLARGE_INTEGER;

typedef union _ULARGE_INTEGER {
    struct { DWORD LowPart, HighPart; };
    struct { DWORD LowPart, HighPart; } u;
    ULONGLONG QuadPart;
} ULARGE_INTEGER, *PULARGE_INTEGER;

typedef struct _SECURITY_ATTRIBUTES {
    DWORD nLength;
    LPVOID lpSecurityDescriptor;
    BOOL bInheritHandle;
} SECURITY_ATTRIBUTES, *PSECURITY_ATTRIBUTES, *LPSECURITY_ATTRIBUTES;

typedef struct _OVERLAPPED {
    ULONG_PTR Internal, InternalHigh;
    union {
        struct { DWORD Offset, OffsetHigh; };
        PVOID Pointer;
    };
    HANDLE hEvent;
} OVERLAPPED, *LPOVERLAPPED;

#if defined UNICODE || defined _UNICODE
__callbridge_win32_api(1);
#else
__callbridge_win32_api(0);
#endif
