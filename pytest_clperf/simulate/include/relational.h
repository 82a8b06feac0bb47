// Comparisons, selection and shuffles. OpenCL's operators already give 1 for a scalar and -1 for a vector.

#define TEST_WIDTH(N, LO, HI, T, S, name, parameters, ...) BUILTIN S##N name parameters(T##N) { return __VA_ARGS__; }
#define ONE(T) (T x)
#define TWO(T) (T x, T y)
#define TEST(T, S, name, parameters, ...) \
    BUILTIN int name parameters(T) { return __VA_ARGS__; } \
    VECTORS(TEST_WIDTH, T, S, name, parameters, __VA_ARGS__)
#define COMPARISONS(T, S, U, ...) \
    TEST(T, S, isequal, TWO, x == y) \
    TEST(T, S, isnotequal, TWO, x != y) \
    TEST(T, S, isgreater, TWO, x > y) \
    TEST(T, S, isgreaterequal, TWO, x >= y) \
    TEST(T, S, isless, TWO, x < y) \
    TEST(T, S, islessequal, TWO, x <= y) \
    TEST(T, S, islessgreater, TWO, (x < y) | (x > y)) \
    TEST(T, S, isordered, TWO, (x == x) & (y == y)) \
    TEST(T, S, isunordered, TWO, (x != x) | (y != y))
FLOATS(COMPARISONS)

// These read the bits, so they still tell the truth where the compiler may assume finite numbers.
#define CLASS_WIDTH(N, LO, HI, T, S, name, ...) \
    BUILTIN S##N name(T##N x) { S##N bits = AS(S##N, x), size = bits & HIGHEST(S); return __VA_ARGS__; }
#define CLASS(T, S, name, ...) \
    BUILTIN int name(T x) { S bits = AS(S, x), size = bits & HIGHEST(S); return __VA_ARGS__; } \
    VECTORS(CLASS_WIDTH, T, S, name, __VA_ARGS__)
#define CLASSES(T, S, smallest, infinite) \
    CLASS(T, S, isnan, size > (S)infinite) \
    CLASS(T, S, isinf, size == (S)infinite) \
    CLASS(T, S, isfinite, size < (S)infinite) \
    CLASS(T, S, isnormal, (size >= (S)smallest) & (size < (S)infinite)) \
    CLASS(T, S, signbit, bits < (S)0)
CLASSES(float, int, 0x00800000, 0x7f800000)
CLASSES(double, long, 0x0010000000000000, 0x7ff0000000000000)
IF_HALF(CLASSES(half, short, 0x0400, 0x7c00))

#define SIGNS_WIDTH(N, LO, HI, T) \
    BUILTIN int any(T##N x) { return any(x.LO) | any(x.HI); } \
    BUILTIN int all(T##N x) { return all(x.LO) & all(x.HI); }
#define SIGNS(T) \
    BUILTIN int any(T x) { return x < 0; } \
    BUILTIN int all(T x) { return x < 0; } \
    VECTORS(SIGNS_WIDTH, T)
SIGNS(char) SIGNS(short) SIGNS(int) SIGNS(long)

#define SELECT(N, T, S, U) \
    BUILTIN T##N select(T##N x, T##N y, S##N z) { return z ? y : x; } \
    BUILTIN T##N select(T##N x, T##N y, U##N z) { return AS(S##N, z) ? y : x; } \
    BUILTIN T##N bitselect(T##N x, T##N y, T##N z) { \
        U##N bits = (AS(U##N, x) & ~AS(U##N, z)) | (AS(U##N, y) & AS(U##N, z)); \
        return AS(T##N, bits); \
    }

#define SHUFFLE(N, M, T, U) \
    BUILTIN T##N shuffle(T##M x, U##N mask) { \
        T##N picked; \
        UNROLLED for (int i = 0; i < N; i++) picked[i] = x[mask[i] % M]; \
        return picked; \
    } \
    BUILTIN T##N shuffle2(T##M x, T##M y, U##N mask) { \
        return select(shuffle(x, mask), shuffle(y, mask), (mask & (U)M) != (U)0); \
    }
#define SHUFFLES(M, T, U) SHUFFLE(2, M, T, U) SHUFFLE(4, M, T, U) SHUFFLE(8, M, T, U) SHUFFLE(16, M, T, U)
#define CHOICES(T, S, U, ...) \
    WIDTHS(SELECT, T, S, U) SHUFFLES(2, T, U) SHUFFLES(4, T, U) SHUFFLES(8, T, U) SHUFFLES(16, T, U)
NUMBERS(CHOICES)
