// convert_type, with every rounding and with saturation.

// M(OpenCL's suffix, PTX's, ...)
#define ROUNDINGS(M, ...) \
    M(_rte, rn, __VA_ARGS__) M(_rtz, rz, __VA_ARGS__) M(_rtp, rp, __VA_ARGS__) M(_rtn, rm, __VA_ARGS__)

// PTX's own conversion. Older compilers get some of theirs wrong: of halves, and towards zero.
#define CVT(R, how, out, in, x) ({ R y; __asm("cvt." how " %0, %1;" : "=" out(y) : in(x)); y; })

// The bits of a half. They serve vload_half and vstore_half too, on targets without the type.
BUILTIN float __clperf_from_half(ushort x) { return CVT(float, "f32.f16", "f", "h", x); }
#define TO_HALF(suffix, ptx, ...) \
    BUILTIN ushort __clperf_half##suffix(float x) { return CVT(ushort, #ptx ".f16.f32", "h", "f", x); } \
    BUILTIN ushort __clperf_half##suffix(double x) { return CVT(ushort, #ptx ".f16.f64", "h", "d", x); }
TO_HALF(, rn) ROUNDINGS(TO_HALF)

#define CONVERT_HALVES(N, LO, HI, R, suffix, A, NLO, NHI) \
    BUILTIN R##N convert_##R##N##suffix(A##N x) { \
        return (R##N)(convert_##R##NLO##suffix(x.LO), convert_##R##NHI##suffix(x.HI)); \
    }
#define CONVERT(R, suffix, A, ...) \
    BUILTIN R convert_##R##suffix(A x) { return __VA_ARGS__; } \
    CONVERT_HALVES(2, s0, s1, R, suffix, A, , ) CONVERT_HALVES(3, s01, s2, R, suffix, A, 2, ) \
    CONVERT_HALVES(4, lo, hi, R, suffix, A, 2, 2) CONVERT_HALVES(8, lo, hi, R, suffix, A, 4, 4) \
    CONVERT_HALVES(16, lo, hi, R, suffix, A, 8, 8)

// Between integers, the rounding changes nothing.
#define BETWEEN_INTEGERS(suffix, ptx, R, A) \
    CONVERT(R, suffix, A, (R)x) \
    CONVERT(R, _sat##suffix, A, (R)clamp(x, (A)max((long)LOWEST(R), (long)LOWEST(A)), \
                                         (A)min((ulong)HIGHEST(R), (ulong)HIGHEST(A))))
#define FROM_INTEGER(A, S, U, R) BETWEEN_INTEGERS(, , R, A) ROUNDINGS(BETWEEN_INTEGERS, R, A)

// PTX's conversions from F to W, of 32 or 64 bits, saturate. `pair` names the two as NVVM does.
#define ROUNDED(suffix, ptx, R, W, A, F, pair) \
    CONVERT(R, suffix, A, (R)NVVM(W, pair, ptx, (F), x)) \
    CONVERT(R, _sat##suffix, A, IS_NAN_WRONG(W, F) && isnan(x) ? 0 : convert_##R##_sat(NVVM(W, pair, ptx, (F), x)))
#define IS_NAN_WRONG(W, F) (sizeof(W) == 8 || sizeof(F) == 8)  // PTX then gives other than 0 for it
#define FROM_FLOAT(R, W, A, F, pair) \
    ROUNDINGS(ROUNDED, R, W, A, F, pair) CONVERT(R, , A, (R)(W)x) CONVERT(R, _sat, A, convert_##R##_sat_rtz(x))

#define TO_INTEGER(R, W, to) INTEGERS(FROM_INTEGER, R)
#define TO_INTEGERS(M) \
    M(char, int, i) M(uchar, uint, ui) M(short, int, i) M(ushort, uint, ui) \
    M(int, int, i) M(uint, uint, ui) M(long, long, ll) M(ulong, ulong, ull)
#define FLOATS_TO_INTEGER(R, W, to) \
    FROM_FLOAT(R, W, float, float, f2##to) FROM_FLOAT(R, W, double, double, d2##to) \
    IF_HALF(FROM_FLOAT(R, W, half, float, f2##to))
TO_INTEGERS(TO_INTEGER)
TO_INTEGERS(FLOATS_TO_INTEGER)

#define CAST(suffix, ptx, R, A) CONVERT(R, suffix, A, (R)x)
#define TO_REAL(suffix, ptx, R, to, out, A) \
    CONVERT(R, suffix, A, sizeof(A) < sizeof(R) ? (R)x \
        : IS_SIGNED(A) ? CVT(R, #ptx to ".s64", out, "l", (long)x) : CVT(R, #ptx to ".u64", out, "l", (ulong)x))
#define DIRECTED(M, ...) M(_rtz, rz, __VA_ARGS__) M(_rtp, rp, __VA_ARGS__) M(_rtn, rm, __VA_ARGS__)
// A float holds every integer that a half can round to, and rounds the others the same way.
#define INTEGER_TO_HALF(suffix, ptx, A) \
    CONVERT(half, suffix, A, AS(half, __clperf_half##suffix(convert_float##suffix(x))))
#define INTEGER_TO_FLOATS(A, ...) \
    DIRECTED(TO_REAL, float, ".f32", "f", A) CAST(, , float, A) CAST(_rte, , float, A) \
    DIRECTED(TO_REAL, double, ".f64", "d", A) CAST(, , double, A) CAST(_rte, , double, A) \
    IF_HALF(ROUNDINGS(INTEGER_TO_HALF, A) CAST(, , half, A))
INTEGERS(INTEGER_TO_FLOATS)

#define WIDEN(R, A) CAST(, , R, A) ROUNDINGS(CAST, R, A)
WIDEN(float, float) WIDEN(double, float) WIDEN(double, double)
#define NARROWED(suffix, ptx, ...) CONVERT(float, suffix, double, NVVM(float, d2f, ptx, (double), x))
CAST(, , float, double) ROUNDINGS(NARROWED)
#ifdef cl_khr_fp16
#define FLOAT_TO_HALF(suffix, ptx, A) CONVERT(half, suffix, A, AS(half, __clperf_half##suffix(x)))
WIDEN(half, half) WIDEN(float, half) WIDEN(double, half)
CAST(, , half, float) ROUNDINGS(FLOAT_TO_HALF, float)
CAST(, , half, double) ROUNDINGS(FLOAT_TO_HALF, double)
#endif
