/* Çözücü: ölçüm kütüphanesi */
#ifndef VENDOR_H
#define VENDOR_H

#include <windows.h>
#include <stdio.h>
#include <stdint.h>

#ifndef MYLIBAPI
#define MYLIBAPI extern "C" __declspec(dllimport)
#endif

#define VENDOR_VERSION "2.1" // sürüm
#define VENDOR_SCALE 1.5f
#define VENDOR_MASK (1u << 31 | \
                     0x0F)
#define VENDOR_HUGE 0x123456789ULL
#define VENDOR_NONE ((HANDLE)-1)
#define VENDOR_JOIN(a, b) a##b
#define vendor_open_default(name) VENDOR_JOIN(vendor_, open)(name, VENDOR_FAST, sizeof(vendor_packet))

typedef enum { VENDOR_SLOW = -1, VENDOR_FAST = 'A', VENDOR_NEXT } vendor_mode;

#pragma pack(push, 1)
typedef struct {
    uint8_t kind;
    uint32_t length;
    char data[3];
} vendor_packet;
#pragma pack(pop)

struct vendor_state {
    struct vendor_state *next;
    vendor_packet packets[2];
    unsigned ready : 1, level : 3;
    union {
        double real;
        struct { short low, high; };
    };
    RECT area;
    void (CALLBACK *notify)(void *context, const char *format, va_list arguments);
};

#if defined(_WIN64) && _MSC_VER >= 1200
typedef __int64 vendor_offset;
#elif __has_include(<stdio.h>)
typedef long vendor_offset;
#else
#error "no such platform"
#endif

static __inline int vendor_twice(int x) { return x * 2; }

MYLIBAPI int g_nResult;
MYLIBAPI int __stdcall Topla(_In_ int a, _In_ int b);
MYLIBAPI HANDLE WINAPI vendor_open(LPCSTR name, vendor_mode mode, size_t packet_size);
MYLIBAPI int vendor_send(vendor_packet packet);
MYLIBAPI int vendor_dump(const struct vendor_state *state, FILE *to, ...);

#endif
