// Macros that repeat a definition for each type, width and address space.
// M is the macro to repeat, N a width (empty for a scalar), and LO and HI the halves of a vector.

// A definition begins with one of these, by which library.py tells it from the one before.
#define BUILTIN __clperf_inline
#define CALLED __clperf_called  // stays a call in the PTX
#define HOOK __clperf_hook      // the compiler itself calls it

#define AS(T, x) __builtin_astype((x), T)
#define UNROLLED __attribute__((opencl_unroll_hint))

#ifdef cl_khr_fp16
#define IF_HALF(...) __VA_ARGS__
#else
#define IF_HALF(...)
#endif
#ifdef __FAST_RELAXED_MATH__
#define IF_RELAXED(relaxed, exact) relaxed
#else
#define IF_RELAXED(relaxed, exact) exact
#endif
#if __OPENCL_C_VERSION__ == 200 || defined(__opencl_c_generic_address_space)
#define IF_GENERIC(...) __VA_ARGS__
#else
#define IF_GENERIC(...)
#endif

// M(type, the signed integer of its size, the unsigned one, ...)
#define INTEGERS(M, ...) \
    M(char, char, uchar, __VA_ARGS__) M(uchar, char, uchar, __VA_ARGS__) \
    M(short, short, ushort, __VA_ARGS__) M(ushort, short, ushort, __VA_ARGS__) \
    M(int, int, uint, __VA_ARGS__) M(uint, int, uint, __VA_ARGS__) \
    M(long, long, ulong, __VA_ARGS__) M(ulong, long, ulong, __VA_ARGS__)
#define FLOATS(M, ...) \
    M(float, int, uint, __VA_ARGS__) M(double, long, ulong, __VA_ARGS__) \
    IF_HALF(M(half, short, ushort, __VA_ARGS__))
#define NUMBERS(M, ...) INTEGERS(M, __VA_ARGS__) FLOATS(M, __VA_ARGS__)

// M(N, LO, HI, ...)
#define VECTORS(M, ...) \
    M(2, s0, s1, __VA_ARGS__) M(3, s01, s2, __VA_ARGS__) M(4, lo, hi, __VA_ARGS__) \
    M(8, lo, hi, __VA_ARGS__) M(16, lo, hi, __VA_ARGS__)
// M(N, ...)
#define WIDTHS(M, ...) \
    M(, __VA_ARGS__) M(2, __VA_ARGS__) M(3, __VA_ARGS__) M(4, __VA_ARGS__) \
    M(8, __VA_ARGS__) M(16, __VA_ARGS__)

// M(address space, ...)
#define WRITABLE(M, ...) \
    M(private, __VA_ARGS__) M(global, __VA_ARGS__) M(local, __VA_ARGS__) \
    IF_GENERIC(M(generic, __VA_ARGS__))
#define READABLE(M, ...) WRITABLE(M, __VA_ARGS__) M(constant, __VA_ARGS__)

// The vector forms of a scalar function `R name(A, B, C)`.
#define HALVES1(N, LO, HI, R, name, A) \
    BUILTIN R##N name(A##N x) { return (R##N)(name(x.LO), name(x.HI)); }
#define HALVES2(N, LO, HI, R, name, A, B) \
    BUILTIN R##N name(A##N x, B##N y) { return (R##N)(name(x.LO, y.LO), name(x.HI, y.HI)); }
#define HALVES3(N, LO, HI, R, name, A, B, C) \
    BUILTIN R##N name(A##N x, B##N y, C##N z) { \
        return (R##N)(name(x.LO, y.LO, z.LO), name(x.HI, y.HI, z.HI)); \
    }

// A function of x, y and z in every width, from the expression that gives it for scalars.
#define MAP1(R, name, A, ...) \
    BUILTIN R name(A x) { return __VA_ARGS__; } VECTORS(HALVES1, R, name, A)
#define MAP2(R, name, A, B, ...) \
    BUILTIN R name(A x, B y) { return __VA_ARGS__; } VECTORS(HALVES2, R, name, A, B)
#define MAP3(R, name, A, B, C, ...) \
    BUILTIN R name(A x, B y, C z) { return __VA_ARGS__; } VECTORS(HALVES3, R, name, A, B, C)

// The forms whose second argument is a scalar, for every component.
#define SCALAR_SECOND(N, LO, HI, name, A, B) \
    BUILTIN A##N name(A##N x, B y) { return name(x, (B##N)y); }

// A call of NVIDIA's libdevice.
#define NV(R, name, parameters, ...) ({ extern R __nv_##name parameters; __nv_##name(__VA_ARGS__); })
// A call of llvm.nvvm.first.second. Clang's own built-ins take a `long long` for 128 bits in OpenCL.
#define NVVM(R, first, second, parameters, ...) ({ \
    extern __attribute__((const)) R __clperf_##first##_##second parameters __asm("llvm.nvvm." #first "." #second); \
    __clperf_##first##_##second(__VA_ARGS__); })
