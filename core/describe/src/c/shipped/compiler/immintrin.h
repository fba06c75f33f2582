/* Every header of x86 intrinsics. No library exports those, and the parser itself knows the common ones. */
#pragma once

#include <stdlib.h>
#ifdef __MINGW32__
#include <errno.h>
#endif

enum { _MM_HINT_NTA, _MM_HINT_T2, _MM_HINT_T1, _MM_HINT_T0 };

typedef int __m64 __attribute__((vector_size(8)));
typedef float __m128 __attribute__((vector_size(16)));
typedef double __m128d __attribute__((vector_size(16)));
typedef long long __m128i __attribute__((vector_size(16)));
typedef float __m256 __attribute__((vector_size(32)));
typedef double __m256d __attribute__((vector_size(32)));
typedef long long __m256i __attribute__((vector_size(32)));
typedef float __m512 __attribute__((vector_size(64)));
typedef double __m512d __attribute__((vector_size(64)));
typedef long long __m512i __attribute__((vector_size(64)));

#define _MM_SHUFFLE(d, c, b, a) ((d) << 6 | (c) << 4 | (b) << 2 | (a))
#define _MM_SHUFFLE2(b, a) ((b) << 1 | (a))
#define _MM_TRANSPOSE4_PS(a, b, c, d) do { \
    __m128 __rows[4] = { a, b, c, d }, __columns[4]; \
    for (int __i = 0; __i < 16; __i++) __columns[__i % 4][__i / 4] = __rows[__i / 4][__i % 4]; \
    (a) = __columns[0], (b) = __columns[1], (c) = __columns[2], (d) = __columns[3]; \
} while (0)
