// The types that the compiler does not know by itself.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong, size_t, uintptr_t;
typedef long ptrdiff_t, intptr_t;
typedef uint cl_mem_fence_flags;

#define VECTOR_TYPE(N, LO, HI, T) typedef T T##N __attribute__((ext_vector_type(N)));
#define VECTOR_TYPES(T, ...) VECTORS(VECTOR_TYPE, T)
NUMBERS(VECTOR_TYPES)

#if __OPENCL_C_VERSION__ >= 200
typedef enum memory_scope {
    memory_scope_work_item,
    memory_scope_work_group,
    memory_scope_device,
    memory_scope_all_svm_devices,
    memory_scope_all_devices = memory_scope_all_svm_devices,
    memory_scope_sub_group
} memory_scope;
typedef enum memory_order {
    memory_order_relaxed,
    memory_order_acquire = 2,
    memory_order_release,
    memory_order_acq_rel,
    memory_order_seq_cst
} memory_order;
#endif

// An image is the address of this. Its pixels have no padding between them.
typedef struct {
    global uchar *pixels;
    int width, height, depth, array_size, channel_order, channel_type, element_size;
} __clperf_descriptor;
