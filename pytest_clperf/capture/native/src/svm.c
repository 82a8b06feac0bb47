/* Hooks for shared virtual memory, which also serve Intel's unified shared memory. */
#include "recorder.h"

static void *made(void *address, size_t size, bool on_host) {
    if (address) LOCKED(new_pointer(address, size)->memory.on_host = on_host);
    return address;
}

HOOK(void *, SVMAlloc, handle context, cl_flags flags, size_t size, cl_uint alignment) {
    return made(REPLACED(context, SVMAlloc)(context, flags, size, alignment), size, false);
}

void *HostMemAllocINTEL(handle context, const cl_flags *properties, size_t size, cl_uint alignment,
                        cl_int *error) {
    __typeof__(&HostMemAllocINTEL) allocate = take_wrapped();
    return made(allocate(context, properties, size, alignment, error), size, true);
}

void *DeviceMemAllocINTEL(handle context, handle device, const cl_flags *properties, size_t size,
                          cl_uint alignment, cl_int *error) {
    __typeof__(&DeviceMemAllocINTEL) allocate = take_wrapped();
    return made(allocate(context, device, properties, size, alignment, error), size, false);
}

HOOK(void, SVMFree, handle context, void *address) {
    __auto_type release = REPLACED(context, SVMFree);
    LOCKED(free_pointer(address));
    release(context, address);
}

cl_int MemFreeINTEL(handle context, void *address) {
    __typeof__(&MemFreeINTEL) release = take_wrapped();
    LOCKED(free_pointer(address));
    cl_int status = release(context, address);
    host_waited(); /* its blocking form waits for the commands that use the memory */
    return status;
}

/* With a callback, the program frees the memory itself. */
HOOK(cl_int, EnqueueSVMFree, handle queue, cl_uint length, void **addresses, void *callback,
     void *data, EVENTS) {
    __auto_type release = REPLACED(queue, EnqueueSVMFree);
    before_unlogged();
    for (cl_uint i = 0; !callback && addresses && i < length; i++) LOCKED(free_pointer(addresses[i]));
    return release(queue, length, addresses, callback, data, wait_count, wait_list, event);
}

static unsigned direction_of_copy(const void *to, const void *from) {
    lock();
    const Object *target = pointer_at(to), *source = pointer_at(from);
    bool to_device = target && !target->memory.on_host, from_device = source && !source->memory.on_host;
    unlock();
    return to_device && from_device ? ON_DEVICE : to_device ? TO_DEVICE : from_device ? FROM_DEVICE : SOMEWHERE;
}

HOOK(cl_int, EnqueueSVMMemcpy, handle queue, cl_uint blocking, void *to, const void *from,
     size_t size, EVENTS) {
    __auto_type copy = REPLACED(queue, EnqueueSVMMemcpy);
    Command c = {.what = svm_memcpy, .direction = direction_of_copy(to, from), .blocking = blocking,
                 .bytes = size, .opaque = true};
    return ENQUEUE(copy, blocking, to, from, size);
}

HOOK(cl_int, EnqueueSVMMemFill, handle queue, void *address, const void *pattern,
     size_t pattern_size, size_t size, EVENTS) {
    __auto_type fill = REPLACED(queue, EnqueueSVMMemFill);
    Command c = {.what = svm_memfill, .direction = ON_DEVICE, .bytes = size, .opaque = true};
    return ENQUEUE(fill, address, pattern, pattern_size, size);
}

cl_int EnqueueMemsetINTEL(handle queue, void *address, cl_int value, size_t size, EVENTS) {
    __typeof__(&EnqueueMemsetINTEL) fill = take_wrapped();
    Command c = {.what = svm_memfill, .direction = ON_DEVICE, .bytes = size, .opaque = true};
    return ENQUEUE(fill, address, value, size);
}

HOOK(cl_int, EnqueueSVMMap, handle queue, cl_uint blocking, cl_flags flags, void *address,
     size_t size, EVENTS) {
    __auto_type map = REPLACED(queue, EnqueueSVMMap);
    Command c = {.what = svm_map, .direction = direction_of_map(flags), .blocking = blocking,
                 .bytes = size, .opaque = true};
    return ENQUEUE(map, blocking, flags, address, size);
}

HOOK(cl_int, EnqueueSVMUnmap, handle queue, void *address, EVENTS) {
    __auto_type end = REPLACED(queue, EnqueueSVMUnmap);
    Command c = {.what = svm_unmap, .opaque = true};
    return ENQUEUE(end, address);
}

/* A size of 0 means the whole allocation. */
HOOK(cl_int, EnqueueSVMMigrateMem, handle queue, cl_uint length, const void **addresses,
     const size_t *sizes, cl_flags flags, EVENTS) {
    Command c = {.what = svm_migratemem, .direction = direction_of_migration(flags), .opaque = true};
    lock();
    for (cl_uint i = 0; c.direction && addresses && i < length; i++) {
        const Object *whole = pointer_at(addresses[i]);
        if (sizes && sizes[i]) c.bytes += sizes[i];
        else if (whole) c.bytes += whole->memory.size;
        else c.direction = SOMEWHERE;
    }
    unlock();
    return ENQUEUE(DRIVER(queue, EnqueueSVMMigrateMem), length, addresses, sizes, flags);
}

cl_int EnqueueMigrateMemINTEL(handle queue, const void *address, size_t size, cl_flags flags, EVENTS) {
    __typeof__(&EnqueueMigrateMemINTEL) migrate = take_wrapped();
    Command c = {.what = svm_migratemem, .direction = direction_of_migration(flags), .bytes = size, .opaque = true};
    return ENQUEUE(migrate, address, size, flags);
}
