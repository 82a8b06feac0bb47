// Integer functions.

#define BITS(T) (8 * (int)sizeof(T))
#define IS_SIGNED(T) ((T)-1 < 0)
#define HIGHEST(T) ((T)(ULONG_MAX >> (64 - BITS(T) + IS_SIGNED(T))))
#define LOWEST(T) ((T)~HIGHEST(T))

#define SCALAR_BOUNDS(N, LO, HI, T) \
    BUILTIN T##N clamp(T##N x, T low, T high) { return clamp(x, (T##N)low, (T##N)high); }
#define BOUNDS(T) \
    MAP3(T, clamp, T, T, T, min(max(x, y), z)) \
    VECTORS(SCALAR_SECOND, min, T, T) VECTORS(SCALAR_SECOND, max, T, T) VECTORS(SCALAR_BOUNDS, T)

#define ANY_INTEGER(T, S, U, ...) \
    MAP2(T, min, T, T, y < x ? y : x) \
    MAP2(T, max, T, T, x < y ? y : x) \
    BOUNDS(T) \
    MAP1(U, abs, T, x < 0 ? -(U)x : (U)x) \
    MAP2(U, abs_diff, T, T, x < y ? (U)y - (U)x : (U)x - (U)y) \
    MAP2(T, hadd, T, T, (x & y) + ((x ^ y) >> 1)) \
    MAP2(T, rhadd, T, T, (x | y) - ((x ^ y) >> 1)) \
    MAP2(T, add_sat, T, T, ({ T sum; \
        __builtin_add_overflow(x, y, &sum) ? (y < 0 ? LOWEST(T) : HIGHEST(T)) : sum; })) \
    MAP2(T, sub_sat, T, T, ({ T rest; \
        __builtin_sub_overflow(x, y, &rest) ? (y < 0 ? HIGHEST(T) : LOWEST(T)) : rest; })) \
    MAP2(T, rotate, T, T, sizeof(T) == 1 ? __builtin_rotateleft8(x, y) \
        : sizeof(T) == 2 ? __builtin_rotateleft16(x, y) \
        : sizeof(T) == 4 ? __builtin_rotateleft32(x, y) \
        : (ulong)x << y | (ulong)x >> 1 >> ~y) /* older back ends get the built-in wrong past 63 */ \
    MAP1(T, popcount, T, sizeof(T) == 8 ? __builtin_popcountl(x) : __builtin_popcount((U)x)) \
    MAP1(T, clz, T, !x ? BITS(T) : sizeof(T) == 8 ? __builtin_clzl(x) : __builtin_clz((U)x) - (32 - BITS(T)))
INTEGERS(ANY_INTEGER)

#if __OPENCL_C_VERSION__ >= 200
#define TRAILING(T, ...) MAP1(T, ctz, T, !x ? BITS(T) : sizeof(T) == 8 ? __builtin_ctzl(x) : __builtin_ctz(x))
INTEGERS(TRAILING)
#endif

// W is twice as wide as T.
#define NARROW(T, U, W, high) \
    MAP2(T, mul_hi, T, T, high) \
    MAP2(W, upsample, T, U, (W)((ulong)x << BITS(T) | y)) \
    MAP3(T, mad_sat, T, T, T, clamp((W)((W)x * y + z), (W)LOWEST(T), (W)HIGHEST(T)))
NARROW(char, uchar, short, x * y >> 8)
NARROW(uchar, uchar, ushort, x * y >> 8)
NARROW(short, ushort, int, x * y >> 16)
NARROW(ushort, ushort, uint, (uint)x * y >> 16)
NARROW(int, uint, long, __nvvm_mulhi_i(x, y))
NARROW(uint, uint, ulong, __nvvm_mulhi_ui(x, y))

MAP2(long, mul_hi, long, long, NVVM(long, mulhi, ll, (long, long), x, y))
MAP2(ulong, mul_hi, ulong, ulong, NVVM(ulong, mulhi, ull, (ulong, ulong), x, y))
MAP3(ulong, mad_sat, ulong, ulong, ulong, mul_hi(x, y) ? ULONG_MAX : add_sat(x * y, z))
MAP3(long, mad_sat, long, long, long, ({
    ulong low = (ulong)x * y + z;
    long high = mul_hi(x, y) + (z >> 63) + (low < (ulong)z);
    high == (long)low >> 63 ? (long)low : high < 0 ? LONG_MIN : LONG_MAX;
}))

#define HIGH_SUM(T, ...) MAP3(T, mad_hi, T, T, T, mul_hi(x, y) + z)
INTEGERS(HIGH_SUM)

MAP2(int, mul24, int, int, __nvvm_mul24_i(x, y))
MAP2(uint, mul24, uint, uint, __nvvm_mul24_ui(x, y))
// NVIDIA's driver multiplies all 32 bits here, in assembly that its optimiser cannot see into.
#define MAD ({ int r; __asm("mad.lo.s32 %0, %1, %2, %3;" : "=r"(r) : "r"(x), "r"(y), "r"(z)); r; })
MAP3(int, mad24, int, int, int, MAD)
MAP3(uint, mad24, uint, uint, uint, MAD)
#undef MAD
