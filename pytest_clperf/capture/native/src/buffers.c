/* Hooks for making and releasing buffers, and for the commands on them. */
#include "recorder.h"

/* The self-test sends a write to this queue through each loader. */
EXPORT handle _Atomic clperf_test_queue;
EXPORT atomic_int clperf_test_writes;

/* The C library takes a larger block from the system, which has cleared it. */
enum { LARGEST_REUSED = 32 << 20 };

/* With a target, what the heap held before would make the two sides' data differ. */
static void fill_with_zeros(handle context, handle buffer, size_t size) {
    handle devices[64];
    if (!ASK(GetContextInfo, context, CL_CONTEXT_DEVICES, devices)) return;
    begin_own_time();
    handle queue = DRIVER(context, CreateCommandQueue)(context, *devices, 0, NULL);
    if (queue) {
        static const char zeros[128]; /* a long pattern is filled faster */
        size_t length = size % sizeof zeros ? size & -size : sizeof zeros;
        DRIVER(queue, EnqueueFillBuffer)(queue, buffer, zeros, length, 0, size, 0, NULL, NULL);
        DRIVER(queue, Finish)(queue);
        DRIVER(queue, ReleaseCommandQueue)(queue);
    }
    end_own_time();
}

static handle made(handle context, handle buffer, cl_flags flags, size_t size, bool is_plain) {
    if (!buffer) return NULL;
    bool has_data = flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR);
    if (meets_target() && is_plain && !has_data && size <= LARGEST_REUSED)
        fill_with_zeros(context, buffer, size);
    lock();
    new_memory(buffer, BUFFER, NULL, flags, size)->memory.opaque |= !is_plain;
    unlock();
    return buffer;
}

HOOK(handle, CreateBuffer, handle context, cl_flags flags, size_t size, void *host, cl_int *error) {
    cl_int status = check_allocation(size);
    if (status) return refused(status, error);
    handle buffer = DRIVER(context, CreateBuffer)(context, flags, size, host, error);
    return made(context, explain_allocation(buffer, size, error), flags, size, true);
}

HOOK(handle, CreateBufferWithProperties, handle context, const cl_flags *properties, cl_flags flags,
     size_t size, void *host, cl_int *error) {
    __auto_type create = REPLACED(context, CreateBufferWithProperties);
    cl_int status = check_allocation(size);
    if (status) return refused(status, error);
    handle buffer = explain_allocation(create(context, properties, flags, size, host, error), size, error);
    return made(context, buffer, flags, size, !properties || !*properties);
}

handle CreateBufferNV(handle context, cl_flags flags, cl_flags more, size_t size, void *host,
                      cl_int *error) {
    __typeof__(&CreateBufferNV) create = take_wrapped();
    if (!create) return CreateBuffer(context, flags, size, host, error); /* the target's own */
    return made(context, create(context, flags, more, size, host, error), flags, size, !more);
}

HOOK(handle, CreateSubBuffer, handle parent, cl_flags flags, cl_uint type, const size_t *region,
     cl_int *error) {
    cl_int status = region ? check_origin(*region) : CL_SUCCESS;
    if (status) return refused(status, error);
    handle buffer = DRIVER(parent, CreateSubBuffer)(parent, flags, type, region, error);
    if (!buffer) return NULL;
    lock();
    Object *whole = find(parent, BUFFER);
    if (whole) new_memory(buffer, BUFFER, whole, flags, region[1])->memory.offset = region[0];
    else remember(buffer, UNKNOWN_MEMORY, NULL);
    unlock();
    return buffer;
}

RETAIN_HOOK(RetainMemObject)

HOOK(cl_int, ReleaseMemObject, handle memory) {
    lock();
    Object *object = find_any(memory);
    if (object && is_memory(object)) drop_for_good(object, memory_gone);
    unlock();
    return DRIVER(memory, ReleaseMemObject)(memory);
}

HOOK(cl_int, EnqueueReadBuffer, handle queue, handle buffer, cl_uint blocking, size_t offset,
     size_t size, void *host, EVENTS) {
    Command c = {.what = read_buffer, .direction = FROM_DEVICE, .blocking = blocking, .bytes = size,
                 .target = buffer, .words = {offset}};
    return ENQUEUE(DRIVER(queue, EnqueueReadBuffer), buffer, blocking, offset, size, host);
}

HOOK(cl_int, EnqueueWriteBuffer, handle queue, handle buffer, cl_uint blocking, size_t offset,
     size_t size, const void *host, EVENTS) {
    if (queue == clperf_test_queue) clperf_test_writes++;
    Command c = {.what = write_buffer, .direction = TO_DEVICE, .blocking = blocking, .bytes = size,
                 .target = buffer, .data = host, .words = {offset}};
    return ENQUEUE(DRIVER(queue, EnqueueWriteBuffer), buffer, blocking, offset, size, host);
}

HOOK(cl_int, EnqueueCopyBuffer, handle queue, handle from, handle to, size_t from_offset,
     size_t to_offset, size_t size, EVENTS) {
    Command c = {.what = copy_buffer, .direction = ON_DEVICE, .bytes = size,
                 .source = from, .target = to, .words = {from_offset, to_offset}};
    return ENQUEUE(DRIVER(queue, EnqueueCopyBuffer), from, to, from_offset, to_offset, size);
}

HOOK(cl_int, EnqueueFillBuffer, handle queue, handle buffer, const void *pattern,
     size_t pattern_size, size_t offset, size_t size, EVENTS) {
    size_t digest = pattern && pattern_size <= 128 ? digest_of(pattern, pattern_size) : 0;
    Command c = {.what = fill_buffer, .direction = ON_DEVICE, .bytes = size,
                 .target = buffer, .words = {offset, digest}};
    return ENQUEUE(DRIVER(queue, EnqueueFillBuffer), buffer, pattern, pattern_size, offset, size);
}

#define RECTANGLE                                                                        \
    const size_t *origin_a, const size_t *origin_b, const size_t *region, size_t row_a, \
        size_t slice_a, size_t row_b, size_t slice_b
#define THE_RECTANGLE origin_a, origin_b, region, row_a, slice_a, row_b, slice_b
#define IN_RECTANGLE \
    .region = region, .origins = {origin_a, origin_b}, .words = {row_a, slice_a, row_b, slice_b}

HOOK(cl_int, EnqueueReadBufferRect, handle queue, handle buffer, cl_uint blocking, RECTANGLE,
     void *host, EVENTS) {
    Command c = {.what = read_buffer_rect, .direction = FROM_DEVICE, .blocking = blocking,
                 .target = buffer, IN_RECTANGLE};
    return ENQUEUE(DRIVER(queue, EnqueueReadBufferRect), buffer, blocking, THE_RECTANGLE, host);
}

HOOK(cl_int, EnqueueWriteBufferRect, handle queue, handle buffer, cl_uint blocking, RECTANGLE,
     const void *host, EVENTS) {
    Command c = {.what = write_buffer_rect, .direction = TO_DEVICE, .blocking = blocking,
                 .target = buffer, .host_changes = true, IN_RECTANGLE};
    return ENQUEUE(DRIVER(queue, EnqueueWriteBufferRect), buffer, blocking, THE_RECTANGLE, host);
}

HOOK(cl_int, EnqueueCopyBufferRect, handle queue, handle from, handle to, RECTANGLE, EVENTS) {
    Command c = {.what = copy_buffer_rect, .direction = ON_DEVICE, .source = from, .target = to, IN_RECTANGLE};
    return ENQUEUE(DRIVER(queue, EnqueueCopyBufferRect), from, to, THE_RECTANGLE);
}

static void count_mapping(handle buffer, int change) {
    lock();
    Object *whole = whole_buffer(buffer);
    if (whole) whole->memory.mappings += change;
    unlock();
}

HOOK(void *, EnqueueMapBuffer, handle queue, handle buffer, cl_uint blocking, cl_flags flags,
     size_t offset, size_t size, EVENTS, cl_int *error) {
    Command c = {.what = map_buffer, .direction = direction_of_map(flags), .blocking = blocking,
                 .bytes = size, .target = buffer, .words = {offset, flags}};
    BEFORE();
    void *mapped = DRIVER(queue, EnqueueMapBuffer)(
        queue, buffer, blocking, flags, offset, size, wait_count, wait_list, event, error);
    if (mapped) count_mapping(buffer, 1);
    after(&c, mapped ? CL_SUCCESS : CL_INVALID_VALUE);
    return mapped;
}

HOOK(cl_int, EnqueueUnmapMemObject, handle queue, handle memory, void *mapped, EVENTS) {
    Command c = {.what = unmap, .target = memory, .host_changes = true};
    cl_int status = ENQUEUE(DRIVER(queue, EnqueueUnmapMemObject), memory, mapped);
    if (!status) count_mapping(memory, -1);
    return status;
}

HOOK(cl_int, EnqueueMigrateMemObjects, handle queue, cl_uint length, const handle *objects,
     cl_flags flags, EVENTS) {
    __auto_type migrate = REPLACED(queue, EnqueueMigrateMemObjects);
    Command c = {.what = migrate_mem_objects, .direction = direction_of_migration(flags), .opaque = true};
    BEFORE();
    cl_int status = migrate(queue, length, objects, flags, wait_count, wait_list, event);
    for (size_t i = 0, size; c.call && !status && i < length; i++)
        if (ASK(GetMemObjectInfo, objects[i], CL_MEM_SIZE, size)) c.bytes += size;
    return after(&c, status);
}
