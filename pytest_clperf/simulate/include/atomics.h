// Atomic functions: those of OpenCL C 1.2 and its extensions, and those of 2.0.

// Older compilers make library calls of the relaxed forms, and newer ones put fences around the others.
#if __GCC_ATOMIC_INT_LOCK_FREE == 2
#define EITHER(new, old) new
#else
#define EITHER(new, old) old
#endif
#define FETCH(space, prefix, T, operation, old) \
    BUILTIN T prefix##operation(volatile space T *p, T x) { \
        return EITHER(__atomic_fetch_##operation(p, x, __ATOMIC_RELAXED), old); \
    }
#define PLAIN(space, prefix, T, operation) FETCH(space, prefix, T, operation, __sync_fetch_and_##operation(p, x))
// `letters` name T in the compiler's built-ins.
#define ATOMICS_IN(space, prefix, T, letters) \
    PLAIN(space, prefix, T, add) PLAIN(space, prefix, T, sub) PLAIN(space, prefix, T, and) \
    PLAIN(space, prefix, T, or) PLAIN(space, prefix, T, xor) \
    FETCH(space, prefix, T, min, __nvvm_atom_min_gen_##letters((space T *)p, x)) \
    FETCH(space, prefix, T, max, __nvvm_atom_max_gen_##letters((space T *)p, x)) \
    BUILTIN T prefix##inc(volatile space T *p) { return prefix##add(p, (T)1); } \
    BUILTIN T prefix##dec(volatile space T *p) { return prefix##sub(p, (T)1); } \
    BUILTIN T prefix##xchg(volatile space T *p, T x) { \
        return EITHER(__atomic_exchange_n(p, x, __ATOMIC_RELAXED), __sync_swap(p, x)); \
    } \
    BUILTIN T prefix##cmpxchg(volatile space T *p, T old, T x) { \
        return EITHER((__atomic_compare_exchange_n(p, &old, x, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED), old), \
                       __sync_val_compare_and_swap(p, old, x)); \
    }
#define ATOMICS(space, prefix) \
    ATOMICS_IN(space, prefix, int, i) ATOMICS_IN(space, prefix, uint, ui) \
    ATOMICS_IN(space, prefix, long, l) ATOMICS_IN(space, prefix, ulong, ul) \
    BUILTIN float prefix##xchg(volatile space float *p, float x) { \
        return AS(float, prefix##xchg((volatile space int *)p, AS(int, x))); \
    }
#define SHARED(M, ...) M(global, __VA_ARGS__) M(local, __VA_ARGS__) IF_GENERIC(M(generic, __VA_ARGS__))
SHARED(ATOMICS, atomic_) SHARED(ATOMICS, atom_)

#if __OPENCL_C_VERSION__ >= 200
BUILTIN void atomic_work_item_fence(cl_mem_fence_flags flags, memory_order order, memory_scope scope) {
    if (order == memory_order_relaxed || scope == memory_scope_work_item) return;
    if (scope == memory_scope_work_group || scope == memory_scope_sub_group) __nvvm_membar_cta();
    else __nvvm_membar_gl();
}

// An ordered operation is a relaxed one between fences. Its three forms differ in what they leave out.
#define LIST(...) __VA_ARGS__
#define ORDERED(R, name, parameters, arguments, ...) \
    BUILTIN R name##_explicit(LIST parameters, memory_order order, memory_scope scope) { \
        if (order != memory_order_acquire) atomic_work_item_fence(0, order, scope); \
        __auto_type result = __VA_ARGS__; \
        if (order != memory_order_release) atomic_work_item_fence(0, order, scope); \
        return (R)result; \
    } \
    BUILTIN R name##_explicit(LIST parameters, memory_order order) { \
        return name##_explicit(LIST arguments, order, memory_scope_device); \
    } \
    BUILTIN R name parameters { return name##_explicit(LIST arguments, memory_order_seq_cst); }

// S is the integer with the size of T.
#define COMPARE(held, name, space, T, S) \
    BUILTIN bool name##_explicit(volatile space atomic_##T *p, held T *expected, T x, \
                                 memory_order order, memory_order failure, memory_scope scope) { \
        S wanted = AS(S, *expected); \
        if (order != memory_order_acquire) atomic_work_item_fence(0, order, scope); \
        S found = atomic_cmpxchg((volatile space S *)p, wanted, AS(S, x)); \
        if (order != memory_order_release) atomic_work_item_fence(0, order, scope); \
        if (found != wanted) *expected = AS(T, found); \
        return found == wanted; \
    } \
    BUILTIN bool name##_explicit(volatile space atomic_##T *p, held T *expected, T x, \
                                 memory_order order, memory_order failure) { \
        return name##_explicit(p, expected, x, order, failure, memory_scope_device); \
    } \
    BUILTIN bool name(volatile space atomic_##T *p, held T *expected, T x) { \
        return name##_explicit(p, expected, x, memory_order_seq_cst, memory_order_seq_cst); \
    }
#define ANY_ATOMIC(space, T, S) \
    BUILTIN void atomic_init(volatile space atomic_##T *p, T x) { *(volatile space T *)p = x; } \
    ORDERED(T, atomic_load, (volatile space atomic_##T *p), (p), (T) * (volatile space T *)p) \
    ORDERED(void, atomic_store, (volatile space atomic_##T *p, T x), (p, x), (atomic_init(p, x), 0)) \
    ORDERED(T, atomic_exchange, (volatile space atomic_##T *p, T x), (p, x), \
            AS(T, atomic_xchg((volatile space S *)p, AS(S, x)))) \
    WRITABLE(COMPARE, atomic_compare_exchange_strong, space, T, S) \
    WRITABLE(COMPARE, atomic_compare_exchange_weak, space, T, S)
#define ORDERED_FETCH(space, T, operation) \
    ORDERED(T, atomic_fetch_##operation, (volatile space atomic_##T *p, T x), (p, x), \
            atomic_##operation((volatile space T *)p, x))
#define INTEGER_ATOMIC(space, T) \
    ANY_ATOMIC(space, T, T) ORDERED_FETCH(space, T, add) ORDERED_FETCH(space, T, sub) \
    ORDERED_FETCH(space, T, min) ORDERED_FETCH(space, T, max) ORDERED_FETCH(space, T, and) \
    ORDERED_FETCH(space, T, or) ORDERED_FETCH(space, T, xor)
#define ORDERED_ATOMICS(space, ...) \
    INTEGER_ATOMIC(space, int) INTEGER_ATOMIC(space, uint) ANY_ATOMIC(space, float, int) \
    IF_ATOMIC_LONG(INTEGER_ATOMIC(space, long) INTEGER_ATOMIC(space, ulong) ANY_ATOMIC(space, double, long)) \
    ORDERED(bool, atomic_flag_test_and_set, (volatile space atomic_flag *p), (p), \
            atomic_xchg((volatile space int *)p, 1)) \
    ORDERED(void, atomic_flag_clear, (volatile space atomic_flag *p), (p), (atomic_init(p, 0), 0))
#if defined(cl_khr_int64_base_atomics) && defined(cl_khr_int64_extended_atomics)
#define IF_ATOMIC_LONG(...) __VA_ARGS__
#else
#define IF_ATOMIC_LONG(...)
#endif
SHARED(ORDERED_ATOMICS)
#endif
