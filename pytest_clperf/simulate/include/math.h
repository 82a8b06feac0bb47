// Maths and common functions. A half is computed as a float.

#define HALF1(name) IF_HALF(MAP1(half, name, half, name((float)x)))
#define HALF2(name) IF_HALF(MAP2(half, name, half, half, name((float)x, (float)y)))
#define BOTH1(name, single, twice) MAP1(float, name, float, single) MAP1(double, name, double, twice) HALF1(name)
#define BOTH2(name, single, twice) \
    MAP2(float, name, float, float, single) MAP2(double, name, double, double, twice) HALF2(name)
#define NV1(T, name) NV(T, name, (T), x)
#define NV2(T, name) NV(T, name, (T, T), x, y)
#define DEVICE1(name) BOTH1(name, NV1(float, name##f), NV1(double, name))
#define DEVICE2(name) BOTH2(name, NV2(float, name##f), NV2(double, name))
#define COMPILER1(name) BOTH1(name, __builtin_##name##f(x), __builtin_##name(x))
#define COMPILER2(name) BOTH2(name, __builtin_##name##f(x, y), __builtin_##name(x, y))

COMPILER1(fabs) COMPILER1(ceil) COMPILER1(floor) COMPILER1(trunc) COMPILER1(rint)
COMPILER2(fmin) COMPILER2(fmax) COMPILER2(copysign)
BOTH1(round, trunc(__nvvm_add_rz_f(x, copysign(0.5f, x))), trunc(__nvvm_add_rz_d(x, copysign((double)0.5f, x))))
MAP3(float, fma, float, float, float, __builtin_fmaf(x, y, z))
MAP3(double, fma, double, double, double, __builtin_fma(x, y, z))
IF_HALF(MAP3(half, fma, half, half, half, __builtin_fmaf16(x, y, z)))

// The special function unit's approximations. `mode` is f, or ftz_f to flush denormals.
#define APPROXIMATE(M, mode) \
    M(sin, __nvvm_sin_approx_##mode(x)) \
    M(cos, __nvvm_cos_approx_##mode(x)) \
    M(tan, __nvvm_div_approx_##mode(__nvvm_sin_approx_##mode(x), __nvvm_cos_approx_##mode(x))) \
    M(exp, __nvvm_ex2_approx_##mode(x * M_LOG2E_F)) \
    M(exp2, __nvvm_ex2_approx_##mode(x)) \
    M(exp10, __nvvm_ex2_approx_##mode(x * 3.321928095f)) \
    M(log, __nvvm_lg2_approx_##mode(x) * M_LN2_F) \
    M(log2, __nvvm_lg2_approx_##mode(x)) \
    M(log10, __nvvm_lg2_approx_##mode(x) * 0.301029996f)
#define NATIVE(name, ...) MAP1(float, native_##name, float, __VA_ARGS__)
APPROXIMATE(NATIVE, f)
NATIVE(sqrt, __nvvm_sqrt_approx_f(x))
NATIVE(rsqrt, __nvvm_rsqrt_approx_f(x))
NATIVE(recip, __nvvm_div_approx_f(1, x))
MAP2(float, native_divide, float, float, __nvvm_div_approx_f(x, y))
MAP2(float, native_powr, float, float, native_exp2(y * native_log2(x)))

#ifdef CLPERF_EXACT_SQRT
BOTH1(sqrt, __nvvm_sqrt_rn_f(x), __nvvm_sqrt_rn_d(x))
#else
BOTH1(sqrt, native_sqrt(x), __nvvm_sqrt_rn_d(x))
#endif
BOTH1(rsqrt, IF_RELAXED(__nvvm_rsqrt_approx_ftz_f(x), native_rsqrt(x)), NV1(double, rsqrt))
#define RELAXABLE(name, ...) BOTH1(name, IF_RELAXED((__VA_ARGS__), NV1(float, name##f)), NV1(double, name))
APPROXIMATE(RELAXABLE, ftz_f)

DEVICE1(acos) DEVICE1(acosh) DEVICE1(asin) DEVICE1(asinh) DEVICE1(atan) DEVICE1(atanh)
DEVICE1(cbrt) DEVICE1(cosh) DEVICE1(cospi) DEVICE1(erf) DEVICE1(erfc) DEVICE1(expm1)
DEVICE1(lgamma) DEVICE1(log1p) DEVICE1(logb) DEVICE1(sinh) DEVICE1(sinpi) DEVICE1(tanh) DEVICE1(tgamma)
DEVICE2(atan2) DEVICE2(fdim) DEVICE2(fmod) DEVICE2(hypot) DEVICE2(pow) DEVICE2(remainder)

MAP2(float, nextafter, float, float, NV2(float, nextafterf))
MAP2(double, nextafter, double, double, NV2(double, nextafter))
IF_HALF(MAP2(half, nextafter, half, half, isunordered(x, y) ? x + y : x == y ? y
    : x == 0 ? copysign(AS(half, (short)1), y) : AS(half, (short)(AS(short, x) + ((x < y) == (x > 0) ? 1 : -1)))))

// Written in bits, since -cl-single-precision-constant would round a literal.
#define PI(T) (sizeof(T) == 8 ? (T)AS(double, 0x400921fb54442d18) : (T)M_PI_F)
#define ONE_OVER_PI(T) (sizeof(T) == 8 ? (T)AS(double, 0x3fd45f306dc9c883) : (T)M_1_PI_F)

#define PRECISE(T, f) \
    MAP1(T, acospi, T, acos(x) * ONE_OVER_PI(T)) \
    MAP1(T, asinpi, T, asin(x) * ONE_OVER_PI(T)) \
    MAP1(T, atanpi, T, atan(x) * ONE_OVER_PI(T)) \
    MAP2(T, atan2pi, T, T, atan2(x, y) * ONE_OVER_PI(T)) \
    MAP1(T, tanpi, T, sinpi(x) / cospi(x)) \
    MAP1(T, degrees, T, x * (180 * ONE_OVER_PI(T))) \
    MAP1(T, radians, T, x * (PI(T) / 180)) \
    MAP1(int, ilogb, T, isnan(x) ? FP_ILOGBNAN : NV(int, ilogb##f, (T), x)) \
    MAP2(T, ldexp, T, int, NV(T, ldexp##f, (T, int), x, y)) \
    MAP2(T, pown, T, int, sizeof(T) == 4 && (uint)y <= 16 ? NV(T, powi##f, (T, int), x, y) \
        : copysign(pow(fabs(x), (T)y), y & 1 ? x : (T)1)) \
    MAP2(T, powr, T, T, IF_RELAXED(sizeof(T) == 4, 0) ? native_powr((float)x, (float)y) \
        : x < 0 || isunordered(x, y) || (y == 0 && (x == 0 || isinf(x))) || (x == 1 && isinf(y)) \
        ? (T)NAN : pow(fabs(x), y)) \
    MAP2(T, rootn, T, int, ({ \
        /* 1 / y is inexact, and the second term takes back what that costs. */ \
        T power = 1 / (T)y, root = pow(fabs(x), power); \
        if (isnormal(root)) root = fma(root, fma(-power, (T)y, (T)1) * power * log(fabs(x)), root); \
        y & 1 ? copysign(root, x) : y == 0 || x < 0 ? (T)NAN : root; }))
PRECISE(float, f) PRECISE(double, )
#ifdef cl_khr_fp16
HALF1(acospi) HALF1(asinpi) HALF1(atanpi) HALF2(atan2pi) HALF1(tanpi) HALF1(degrees) HALF1(radians) HALF2(powr)
MAP1(int, ilogb, half, ilogb((float)x))
MAP2(half, ldexp, half, int, ldexp((float)x, y))
MAP2(half, pown, half, int, pown((float)x, y))
MAP2(half, rootn, half, int, rootn((float)x, y))
#endif

#define SCALAR_EDGES(N, LO, HI, T) \
    BUILTIN T##N mix(T##N x, T##N y, T z) { return mix(x, y, (T##N)z); } \
    BUILTIN T##N step(T edge, T##N x) { return step((T##N)edge, x); } \
    BUILTIN T##N smoothstep(T low, T high, T##N x) { return smoothstep((T##N)low, (T##N)high, x); }
#define ANY_FLOAT(T, S, U, ...) \
    MAP3(T, mad, T, T, T, fma(x, y, z)) \
    MAP2(T, min, T, T, fmin(x, y)) \
    MAP2(T, max, T, T, fmax(x, y)) \
    BOUNDS(T) \
    MAP2(T, maxmag, T, T, fabs(x) > fabs(y) ? x : fabs(y) > fabs(x) ? y : fmax(x, y)) \
    MAP2(T, minmag, T, T, fabs(x) < fabs(y) ? x : fabs(y) < fabs(x) ? y : fmin(x, y)) \
    MAP1(T, nan, U, AS(T, (U)(AS(U, (T)NAN) | (x & HIGHEST(S))))) \
    MAP1(T, sign, T, x > 0 ? (T)1 : x < 0 ? (T)-1 : x == 0 ? x : (T)0) \
    MAP3(T, mix, T, T, T, x + (y - x) * z) \
    MAP2(T, step, T, T, y < x ? (T)0 : (T)1) \
    MAP3(T, smoothstep, T, T, T, ({ T t = clamp((T)((z - x) / (y - x)), (T)0, (T)1); t * t * (3 - 2 * t); })) \
    VECTORS(SCALAR_SECOND, fmin, T, T) VECTORS(SCALAR_SECOND, fmax, T, T) \
    VECTORS(SCALAR_SECOND, ldexp, T, int) VECTORS(SCALAR_EDGES, T)
FLOATS(ANY_FLOAT)

// NVIDIA's driver gives these full precision.
#define FULL(name) MAP1(float, half_##name, float, name(x))
FULL(sin) FULL(cos) FULL(tan) FULL(exp) FULL(exp2) FULL(exp10) FULL(log) FULL(log2) FULL(log10) FULL(rsqrt)
MAP1(float, half_sqrt, float, native_sqrt(x))
MAP1(float, half_recip, float, 1 / x)
MAP2(float, half_divide, float, float, x / y)
MAP2(float, half_powr, float, float, powr(x, y))

// Functions with a second result, of type O. Each is written once, for scalars and a private `out`.
#define SECOND_SCALAR(space, name, T, O, parameters, ...) \
    BUILTIN T name(parameters(T), space O *second) { \
        O out; \
        T first = __VA_ARGS__; \
        *second = out; \
        return first; \
    }
#define SECOND_VECTOR(space, N, name, T, O, parameters) \
    BUILTIN T##N name(parameters(T##N), space O##N *second) { \
        T##N first; \
        O##N outs; \
        UNROLLED for (int i = 0; i < N; i++) { O out; first[i] = name(parameters##_AT, &out); outs[i] = out; } \
        *second = outs; \
        return first; \
    }
#define X(T) T x
#define XY(T) T x, T y
#define X_AT x[i]
#define XY_AT x[i], y[i]
#define SECOND_WIDTH(N, LO, HI, name, T, O, parameters) WRITABLE(SECOND_VECTOR, N, name, T, O, parameters)
#define SECOND(name, T, O, parameters, ...) \
    WRITABLE(SECOND_SCALAR, name, T, O, parameters, __VA_ARGS__) VECTORS(SECOND_WIDTH, name, T, O, parameters)

// W is the type that libdevice computes T in.
#define SECONDS(T, W, f, below_one) \
    SECOND(frexp, T, int, X, NV(W, frexp##f, (W, private int *), x, &out)) \
    SECOND(remquo, T, int, XY, NV(W, remquo##f, (W, W, private int *), x, y, &out)) \
    SECOND(sincos, T, T, X, ({ \
        W sine, cosine; \
        if (IF_RELAXED(sizeof(W) == 4, 0)) sine = sin(x), cosine = cos(x); \
        else NV(void, sincos##f, (W, private W *, private W *), x, &sine, &cosine); \
        out = cosine; sine; })) \
    SECOND(modf, T, T, X, (out = trunc(x), copysign(isinf(x) ? (T)0 : (T)(x - out), x))) \
    SECOND(fract, T, T, X, (out = floor(x), isnan(x) || x == 0 ? x : isinf(x) ? copysign((T)0, x) \
        : fmin((T)(x - out), AS(T, below_one)))) \
    SECOND(lgamma_r, T, int, X, (out = x > 0 ? 1 : x == floor(x) || isnan(x) ? 0 \
        : floor(x) == 2 * floor((T)(x / 2)) ? 1 : -1, lgamma(x)))
SECONDS(float, float, f, 0x3f7fffff)
SECONDS(double, double, , 0x3fefffffffffffff)
IF_HALF(SECONDS(half, float, f, (short)0x3bff))
