// The built-in functions that have to be macros, and what begins each of the others.
#define __clperf_inline static inline __attribute__((overloadable, always_inline, nodebug))
#define __clperf_called static __attribute__((noinline, nodebug))
#define __clperf_hook __attribute__((weak, always_inline, nodebug))

#define __kernel_exec(size, type) \
    __kernel __attribute__((work_group_size_hint(size, 1, 1))) __attribute__((vec_type_hint(type)))
#define kernel_exec(size, type) __kernel_exec(size, type)
#define ATOMIC_VAR_INIT(value) (value)

// The parts of printf, whose arguments are promoted as in C. printf.py reads them.
int vprintf(constant char *format, private void *arguments);
struct __clperf_nothing {};
#define __clperf_none ((struct __clperf_nothing){})
#define __clperf_field(x, name) __typeof__(_Generic((x), float: (double)0, half: (double)0, \
    default: 1 ? (x) : (x))) name;
#define __clperf_print(format, more, fields, ...) ({ \
    _Static_assert(sizeof(more) == 0, "the simulator's printf takes 64 arguments at most"); \
    struct { fields } __clperf_arguments = {__VA_ARGS__}; \
    vprintf(format, &__clperf_arguments); \
    0; })
