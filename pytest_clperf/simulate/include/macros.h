// The built-in functions that have to be macros, and what begins each of the others.
#define __clperf_inline static inline __attribute__((overloadable, always_inline, nodebug))
#define __clperf_called static __attribute__((noinline, nodebug))
#define __clperf_hook __attribute__((weak, always_inline, nodebug))

#define __kernel_exec(size, type) \
    __kernel __attribute__((work_group_size_hint(size, 1, 1))) __attribute__((vec_type_hint(type)))
#define kernel_exec(size, type) __kernel_exec(size, type)
#define ATOMIC_VAR_INIT(value) (value)
