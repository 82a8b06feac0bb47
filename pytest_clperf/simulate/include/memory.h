// Loads and stores of vectors and halves, copies by a work-group, and address spaces.

#define COMPONENTS(N) UNROLLED for (int i = 0; i < N; i++)

// The address is aligned only as one component is, so each is a load or store of its own.
#define VLOAD(space, N, T) \
    BUILTIN T##N vload##N(size_t index, const space T *p) { \
        T##N x; \
        COMPONENTS(N) x[i] = p[index * N + i]; \
        return x; \
    }
#define VSTORE(space, N, T) \
    BUILTIN void vstore##N(T##N x, size_t index, space T *p) { COMPONENTS(N) p[index * N + i] = x[i]; }
#define ACCESS_WIDTH(N, LO, HI, T) READABLE(VLOAD, N, T) WRITABLE(VSTORE, N, T)
#define ACCESS(T, ...) VECTORS(ACCESS_WIDTH, T)
NUMBERS(ACCESS)

VECTORS(HALVES1, float, __clperf_from_half, ushort)
#define NARROW_TO_HALVES(suffix, ptx, A) VECTORS(HALVES1, ushort, __clperf_half##suffix, A)
NARROW_TO_HALVES(, , float) ROUNDINGS(NARROW_TO_HALVES, float)
NARROW_TO_HALVES(, , double) ROUNDINGS(NARROW_TO_HALVES, double)

#define LOAD_HALVES(N, LO, HI, space) \
    BUILTIN float##N vload_half##N(size_t index, const space half *p) { \
        return __clperf_from_half(vload##N(index, (const space ushort *)p)); \
    } \
    BUILTIN float##N vloada_half##N(size_t index, const space half *p) { \
        return __clperf_from_half(((const space ushort##N *)p)[index]); \
    }
#define LOAD_HALF(space, ...) \
    BUILTIN float vload_half(size_t index, const space half *p) { \
        return __clperf_from_half(((const space ushort *)p)[index]); \
    } \
    BUILTIN float vloada_half(size_t index, const space half *p) { return vload_half(index, p); } \
    VECTORS(LOAD_HALVES, space)
READABLE(LOAD_HALF)

#define STORE_HALVES(N, LO, HI, space, suffix, A) \
    BUILTIN void vstore_half##N##suffix(A##N x, size_t index, space half *p) { \
        vstore##N(__clperf_half##suffix(x), index, (space ushort *)p); \
    } \
    BUILTIN void vstorea_half##N##suffix(A##N x, size_t index, space half *p) { \
        if (N == 3) vstore_half##N##suffix(x, 0, p + 4 * index); /* the fourth is left as it is */ \
        else ((space ushort##N *)p)[index] = __clperf_half##suffix(x); \
    }
#define STORE_HALF(space, suffix, A) \
    BUILTIN void vstore_half##suffix(A x, size_t index, space half *p) { \
        ((space ushort *)p)[index] = __clperf_half##suffix(x); \
    } \
    BUILTIN void vstorea_half##suffix(A x, size_t index, space half *p) { vstore_half##suffix(x, index, p); } \
    VECTORS(STORE_HALVES, space, suffix, A)
#define STORE_ROUNDED(suffix, ptx, ...) WRITABLE(STORE_HALF, suffix, float) WRITABLE(STORE_HALF, suffix, double)
STORE_ROUNDED(, ) ROUNDINGS(STORE_ROUNDED)

// The work-items share a copy between them, and the wait is a barrier.
#define COPY(T, to, from, to_index, from_index) \
    BUILTIN event_t async_work_group_strided_copy( \
        to T *target, const from T *source, size_t count, size_t stride, event_t event) { \
        for (size_t i = __clperf_item(); i < count; i += __clperf_items()) target[to_index] = source[from_index]; \
        return event; \
    } \
    BUILTIN event_t async_work_group_copy(to T *target, const from T *source, size_t count, event_t event) { \
        return async_work_group_strided_copy(target, source, count, 1, event); \
    }
#define COPY_WIDTH(N, T) \
    COPY(T##N, local, global, i, i * stride) COPY(T##N, global, local, i * stride, i) \
    BUILTIN void prefetch(const global T##N *p, size_t count) {}
#define COPIES(T, ...) WIDTHS(COPY_WIDTH, T)
NUMBERS(COPIES)
BUILTIN void wait_group_events(int count, event_t *events) { barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE); }

#if IF_GENERIC(1) + 0
#define IS_IN(space, p) NVVM(bool, isspacep, space, (const void *), p)
HOOK global void *__to_global(void *p) { return IS_IN(global, p) ? (global void *)p : 0; }
HOOK local void *__to_local(void *p) { return IS_IN(shared, p) ? (local void *)p : 0; }
HOOK private void *__to_private(void *p) { return IS_IN(local, p) ? (private void *)p : 0; }
BUILTIN cl_mem_fence_flags get_fence(const void *p) {
    return IS_IN(shared, p) ? CLK_LOCAL_MEM_FENCE : CLK_GLOBAL_MEM_FENCE;
}
#endif
