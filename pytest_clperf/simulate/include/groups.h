// Sub-group and work-group functions. A sub-group is a warp.

BUILTIN uint __clperf_lane(void) {
    uint lane;  // the compiler's own function would promise it fewer than 32
    __asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    __builtin_assume(lane < CLPERF_WARP);
    return lane;
}
BUILTIN uint __clperf_warp(void) { return __clperf_item() / CLPERF_WARP; }
BUILTIN uint __clperf_warps(void) { return (__clperf_items() + CLPERF_WARP - 1) / CLPERF_WARP; }
BUILTIN uint __clperf_lanes(void) { return min(__clperf_items() - __clperf_warp() * CLPERF_WARP, (uint)CLPERF_WARP); }

// The lanes that are running and for which `test` holds. Masks of 64 bits are the simulator's own PTX.
BUILTIN ulong __clperf_ballot(bool test) {
#if CLPERF_WARP == 64
    ulong mask;
    __asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b64 %0, p, -1; }"
                   : "=l"(mask) : "r"((uint)test));
    return mask;
#else
    return __nvvm_vote_ballot_sync(-1, test);
#endif
}
BUILTIN uint __clperf_first_lane(void) { return __builtin_ctzl(__clperf_ballot(true)); }

BUILTIN uint __clperf_word_of(uint x, uint lane) { return __nvvm_shfl_sync_idx_i32(-1, x, lane, CLPERF_WARP - 1); }
#define VALUE_OF(T, S, U, ...) \
    BUILTIN T __clperf_value_of(T x, uint lane) { \
        ulong bits = __clperf_word_of(AS(U, x), lane); \
        if (sizeof(T) == 8) bits |= (ulong)__clperf_word_of((ulong)AS(U, x) >> 32, lane) << 32; \
        return AS(T, (U)bits); \
    }
NUMBERS(VALUE_OF)

// M(type, the operation's name, how it joins x and y, its identity)
#define OPERATIONS(M, T, lowest, highest) M(T, add, x + y, 0) M(T, min, min(x, y), highest) M(T, max, max(x, y), lowest)
#define INTEGER_OPERATIONS(T, S, U, M) OPERATIONS(M, T, LOWEST(T), HIGHEST(T))
#define FLOAT_OPERATIONS(T, S, U, M) OPERATIONS(M, T, -INFINITY, INFINITY)
#define COLLECTIVES(M) INTEGERS(INTEGER_OPERATIONS, M) FLOATS(FLOAT_OPERATIONS, M)

#define WARP_SCAN(T, name, join, identity) \
    BUILTIN T __clperf_through_##name(T x) { \
        UNROLLED for (uint step = 1; step < CLPERF_WARP; step *= 2) { \
            T y = __clperf_value_of(x, __clperf_lane() - step); \
            x = __clperf_lane() >= step ? (T)(join) : x; \
        } \
        return x; \
    } \
    BUILTIN T __clperf_before_##name(T through) { \
        T before = __clperf_value_of(through, __clperf_lane() - 1); \
        return __clperf_lane() ? before : (T)identity; \
    }
COLLECTIVES(WARP_SCAN)

#if defined(cl_khr_subgroups) || defined(__opencl_c_subgroups)
BUILTIN uint get_sub_group_size(void) { return __clperf_lanes(); }
BUILTIN uint get_max_sub_group_size(void) { return min(__clperf_items(), (uint)CLPERF_WARP); }
BUILTIN uint get_num_sub_groups(void) { return __clperf_warps(); }
BUILTIN uint get_enqueued_num_sub_groups(void) { return __clperf_warps(); }
BUILTIN uint get_sub_group_id(void) { return __clperf_warp(); }
BUILTIN uint get_sub_group_local_id(void) { return __clperf_lane(); }
BUILTIN void sub_group_barrier(cl_mem_fence_flags flags) { __nvvm_bar_warp_sync(-1); }
#if __OPENCL_C_VERSION__ >= 200
BUILTIN void sub_group_barrier(cl_mem_fence_flags flags, memory_scope scope) { sub_group_barrier(flags); }
#endif
BUILTIN int sub_group_any(int test) { return __clperf_ballot(test) != 0; }
BUILTIN int sub_group_all(int test) { return !sub_group_any(!test); }

#define SUB_GROUP(T, name, join, identity) \
    BUILTIN T sub_group_scan_inclusive_##name(T x) { return __clperf_through_##name(x); } \
    BUILTIN T sub_group_scan_exclusive_##name(T x) { return __clperf_before_##name(__clperf_through_##name(x)); } \
    BUILTIN T sub_group_reduce_##name(T x) { \
        return __clperf_value_of(__clperf_through_##name(x), __clperf_lanes() - 1); \
    }
COLLECTIVES(SUB_GROUP)

#define FROM_LANE(T, S, U, name, ...) BUILTIN T name(T x, uint y) { return __clperf_value_of(x, __VA_ARGS__); }
NUMBERS(FROM_LANE, sub_group_broadcast, y)
#ifdef cl_khr_subgroup_shuffle
NUMBERS(FROM_LANE, sub_group_shuffle, y)
NUMBERS(FROM_LANE, sub_group_shuffle_xor, __clperf_lane() ^ y)
#endif
#ifdef cl_khr_subgroup_shuffle_relative
NUMBERS(FROM_LANE, sub_group_shuffle_up, __clperf_lane() - y)
NUMBERS(FROM_LANE, sub_group_shuffle_down, __clperf_lane() + y)
#endif
#endif

#if __OPENCL_C_VERSION__ == 200 || defined(__opencl_c_work_group_collective_functions)
// Local memory for a value from each warp. OpenCL C lets only a kernel declare any.
BUILTIN local void *__clperf_slots(void) {
    ulong address;
    __asm("mov.u64 %0, __clperf_partials;" : "=l"(address));
    return (local void *)address;
}
__asm(".shared .align 8 .b8 __clperf_partials[256];");

// Each warp scans its values, and the first scans their totals.
#define WORK_GROUP(T, name, join, identity) \
    BUILTIN T __clperf_join_##name(T x, T y) { return join; } \
    BUILTIN T __clperf_warps_##name(T through, uint count) { \
        local T *totals = (local T *)__clperf_slots(); \
        if (__clperf_lane() == __clperf_lanes() - 1) totals[__clperf_warp()] = through; \
        barrier(CLK_LOCAL_MEM_FENCE); \
        if (__clperf_warp() == 0) { \
            bool is_used = __clperf_lane() < __clperf_warps(); \
            T total = __clperf_through_##name(is_used ? totals[__clperf_lane()] : (T)identity); \
            if (is_used) totals[__clperf_lane()] = total; \
        } \
        barrier(CLK_LOCAL_MEM_FENCE); \
        T total = count ? totals[count - 1] : (T)identity; \
        barrier(CLK_LOCAL_MEM_FENCE); \
        return total; \
    } \
    BUILTIN T work_group_reduce_##name(T x) { \
        return __clperf_warps_##name(__clperf_through_##name(x), __clperf_warps()); \
    } \
    BUILTIN T work_group_scan_inclusive_##name(T x) { \
        x = __clperf_through_##name(x); \
        return __clperf_join_##name(__clperf_warps_##name(x, __clperf_warp()), x); \
    } \
    BUILTIN T work_group_scan_exclusive_##name(T x) { \
        x = __clperf_through_##name(x); \
        return __clperf_join_##name(__clperf_warps_##name(x, __clperf_warp()), __clperf_before_##name(x)); \
    }
COLLECTIVES(WORK_GROUP)
BUILTIN int work_group_any(int test) { return work_group_reduce_max(test != 0); }
BUILTIN int work_group_all(int test) { return !work_group_any(!test); }

#define BROADCAST(T, ...) \
    BUILTIN T work_group_broadcast(T value, size_t x, size_t y, size_t z) { \
        local T *slot = (local T *)__clperf_slots(); \
        if (get_local_id(0) == x && get_local_id(1) == y && get_local_id(2) == z) *slot = value; \
        barrier(CLK_LOCAL_MEM_FENCE); \
        value = *slot; \
        barrier(CLK_LOCAL_MEM_FENCE); \
        return value; \
    } \
    BUILTIN T work_group_broadcast(T value, size_t x, size_t y) { return work_group_broadcast(value, x, y, 0); } \
    BUILTIN T work_group_broadcast(T value, size_t x) { return work_group_broadcast(value, x, 0, 0); }
NUMBERS(BROADCAST)
#endif
