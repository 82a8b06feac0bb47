// Work-item functions, barriers and fences.

// With its own functions, the compiler would know the ranges of these better than NVIDIA's driver does.
#define SPECIAL(name) ({ int value; __asm("mov.u32 %0, %%" name ";" : "=r"(value)); value; })
#define AXIS(r, otherwise) \
    (axis == 0 ? SPECIAL(#r ".x") : axis == 1 ? SPECIAL(#r ".y") : axis == 2 ? SPECIAL(#r ".z") : otherwise)
BUILTIN size_t get_local_id(uint axis) { return AXIS(tid, 0); }
BUILTIN size_t get_local_size(uint axis) { return AXIS(ntid, 1); }
BUILTIN size_t get_group_id(uint axis) { return AXIS(ctaid, 0); }
BUILTIN size_t get_num_groups(uint axis) { return AXIS(nctaid, 1); }

// The launch leaves its offset and its number of dimensions in these registers.
#define ENVREG(n) ({ \
    extern __attribute__((const)) int __clperf_envreg##n(void) __asm("llvm.nvvm.read.ptx.sreg.envreg" #n); \
    __clperf_envreg##n(); })
BUILTIN uint get_work_dim(void) { return ENVREG(6); }
BUILTIN size_t get_global_offset(uint axis) {
    return axis == 0 ? ENVREG(3) : axis == 1 ? ENVREG(4) : axis == 2 ? ENVREG(5) : 0;
}
BUILTIN size_t get_global_id(uint axis) {
    return get_local_id(axis) + get_global_offset(axis) + get_local_size(axis) * get_group_id(axis);
}
BUILTIN size_t get_global_size(uint axis) { return (int)get_num_groups(axis) * (int)get_local_size(axis); }

BUILTIN uint __clperf_item(void) {
    uint row = (uint)get_local_id(2) * (uint)get_local_size(1) + (uint)get_local_id(1);
    return row * (uint)get_local_size(0) + (uint)get_local_id(0);
}
BUILTIN uint __clperf_items(void) {
    return (uint)get_local_size(0) * (uint)get_local_size(1) * (uint)get_local_size(2);
}

BUILTIN void barrier(cl_mem_fence_flags flags) { __syncthreads(); }
BUILTIN void mem_fence(cl_mem_fence_flags flags) { __nvvm_membar_cta(); }
// In NVIDIA's driver these two reach the whole device, and mem_fence only the work-group.
BUILTIN void read_mem_fence(cl_mem_fence_flags flags) {
    if (flags & CLK_GLOBAL_MEM_FENCE) __nvvm_membar_gl();
    else mem_fence(flags);
}
BUILTIN void write_mem_fence(cl_mem_fence_flags flags) { read_mem_fence(flags); }

#if __OPENCL_C_VERSION__ >= 200
BUILTIN size_t get_enqueued_local_size(uint axis) { return get_local_size(axis); }
BUILTIN size_t get_local_linear_id(void) { return __clperf_item(); }
BUILTIN size_t get_global_linear_id(void) {
    size_t index = get_global_id(2) - get_global_offset(2);
    index = index * get_global_size(1) + get_global_id(1) - get_global_offset(1);
    return index * get_global_size(0) + get_global_id(0) - get_global_offset(0);
}
BUILTIN void work_group_barrier(cl_mem_fence_flags flags) { barrier(flags); }
BUILTIN void work_group_barrier(cl_mem_fence_flags flags, memory_scope scope) { barrier(flags); }
#endif
