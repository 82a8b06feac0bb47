// Geometric functions.

#define DOTS(T, ...) \
    BUILTIN T dot(T x, T y) { return x * y; } \
    BUILTIN T dot(T##2 x, T##2 y) { return fma(x.y, y.y, dot(x.x, y.x)); } \
    BUILTIN T dot(T##3 x, T##3 y) { return fma(x.z, y.z, dot(x.xy, y.xy)); } \
    BUILTIN T dot(T##4 x, T##4 y) { return fma(x.w, y.w, dot(x.xyz, y.xyz)); } \
    BUILTIN T##3 cross(T##3 x, T##3 y) { return x.yzx * y.zxy - x.zxy * y.yzx; } \
    BUILTIN T##4 cross(T##4 x, T##4 y) { return (T##4)(cross(x.xyz, y.xyz), (T)0); } \
    BUILTIN T __clperf_largest(T##2 x) { return fmax(fabs(x.x), fabs(x.y)); } \
    BUILTIN T __clperf_largest(T##3 x) { return fmax(__clperf_largest(x.xy), fabs(x.z)); } \
    BUILTIN T __clperf_largest(T##4 x) { return fmax(__clperf_largest(x.xyz), fabs(x.w)); } \
    BUILTIN T length(T x) { return fabs(x); } \
    BUILTIN T distance(T x, T y) { return fabs((T)(x - y)); } \
    BUILTIN T normalize(T x) { return isnan(x) ? x : sign(x); } \
    LENGTHS(2, T) LENGTHS(3, T) LENGTHS(4, T)

// The largest component is divided out, so that no square overflows or vanishes.
#define LENGTHS(N, T) \
    BUILTIN T length(T##N x) { \
        if (IF_RELAXED(sizeof(T) == 4, 0)) return sqrt(dot(x, x)); \
        T largest = __clperf_largest(x); \
        if (largest == 0 || isinf(largest)) return dot(x, x); \
        x /= largest; \
        return largest * sqrt(dot(x, x)); \
    } \
    BUILTIN T distance(T##N x, T##N y) { return length(x - y); } \
    BUILTIN T##N normalize(T##N x) { \
        T largest = __clperf_largest(x); \
        if (largest == 0) return x; \
        if (IF_RELAXED(sizeof(T) == 4, 0)) return x * rsqrt(dot(x, x)); \
        x = isinf(largest) ? (isinf(x) ? sign(x) : x * (T)0) : x / largest; \
        return x / sqrt(dot(x, x)); \
    }
FLOATS(DOTS)

#define FAST(N) \
    BUILTIN float fast_length(float##N x) { return half_sqrt(dot(x, x)); } \
    BUILTIN float fast_distance(float##N x, float##N y) { return fast_length(x - y); } \
    BUILTIN float##N fast_normalize(float##N x) { return dot(x, x) == 0 ? x : x * half_rsqrt(dot(x, x)); }
FAST() FAST(2) FAST(3) FAST(4)
