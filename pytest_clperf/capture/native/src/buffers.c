/* Hooks for making buffers, and for the commands on them. */
#include "recorder.h"

/* The self-test sends a write to this queue through each loader. */
EXPORT handle _Atomic clperf_test_queue;
EXPORT atomic_int clperf_test_writes;

/* Every buffer of a context that is made from now on will be known. */
HOOK(handle, CreateContext, const intptr_t *properties, cl_uint length, const handle *devices,
     void *notify, void *data, cl_int *error) {
    __auto_type create = DRIVER(length && devices ? devices[0] : NULL, CreateContext);
    handle context = create(properties, length, devices, notify, data, error);
    if (!context) return NULL;
    lock();
    remember(context, CONTEXT);
    unlock();
    return context;
}

void count_allocation(cl_flags flags, size_t size) {
    count(ALLOCATIONS, 1);
    count(ALLOCATED_BYTES, size);
    if (!(flags & CL_MEM_COPY_HOST_PTR)) return;
    count(TRANSFERS, 1);
    count(BYTES_TO_DEVICE, size);
}

static handle made(handle buffer, cl_flags flags, size_t size, bool is_plain) {
    if (!buffer) return NULL;
    count_allocation(flags, size);
    lock();
    /* Host memory can change, or be part of another buffer, without any command. */
    Object *object = remember(buffer, is_plain && !(flags & CL_MEM_USE_HOST_PTR) ? BUFFER : OPAQUE_MEMORY);
    object->buffer.size = size;
    object->buffer.flags = flags;
    /* A new buffer's contents are undefined, and so no input. */
    object->buffer.digested = flags & CL_MEM_COPY_HOST_PTR ? 0 : recording;
    unlock();
    return buffer;
}

HOOK(handle, CreateBuffer, handle context, cl_flags flags, size_t size, void *host, cl_int *error) {
    return made(DRIVER(context, CreateBuffer)(context, flags, size, host, error), flags, size, true);
}

HOOK(handle, CreateBufferWithProperties, handle context, const cl_flags *properties, cl_flags flags,
     size_t size, void *host, cl_int *error) {
    __auto_type create = DRIVER(context, CreateBufferWithProperties);
    handle buffer = create(context, properties, flags, size, host, error);
    return made(buffer, flags, size, !properties || !*properties);
}

HOOK(handle, CreateSubBuffer, handle parent, cl_flags flags, cl_uint type, const size_t *region,
     cl_int *error) {
    handle buffer = DRIVER(parent, CreateSubBuffer)(parent, flags, type, region, error);
    if (!buffer) return NULL;
    lock();
    Object *object = remember(buffer, find(parent, BUFFER) ? BUFFER : OPAQUE_MEMORY);
    object->buffer.parent = parent;
    object->buffer.offset = region[0];
    object->buffer.size = region[1];
    object->buffer.flags = flags;
    unlock();
    return buffer;
}

HOOK(cl_int, EnqueueReadBuffer, handle queue, handle buffer, cl_uint blocking, size_t offset,
     size_t size, void *host, EVENTS) {
    Command c = {.what = read_buffer, .direction = FROM_DEVICE, .blocking = blocking, .bytes = size};
    if (BEFORE(c)) DIGEST(offset), digest_buffer(&c, buffer, NAMED);
    return after(&c, DRIVER(queue, EnqueueReadBuffer)(
        queue, buffer, blocking, offset, size, host, wait_count, wait_list, event));
}

HOOK(cl_int, EnqueueWriteBuffer, handle queue, handle buffer, cl_uint blocking, size_t offset,
     size_t size, const void *host, EVENTS) {
    if (queue == clperf_test_queue) clperf_test_writes++;
    Command c = {.what = write_buffer, .direction = TO_DEVICE, .blocking = blocking, .bytes = size};
    if (BEFORE(c)) DIGEST(offset), digest_write(&c, buffer, offset, host);
    return after(&c, DRIVER(queue, EnqueueWriteBuffer)(
        queue, buffer, blocking, offset, size, host, wait_count, wait_list, event));
}

HOOK(cl_int, EnqueueCopyBuffer, handle queue, handle from, handle to, size_t from_offset,
     size_t to_offset, size_t size, EVENTS) {
    Command c = {.what = copy_buffer, .direction = ON_DEVICE, .bytes = size};
    if (BEFORE(c))
        DIGEST(from_offset, to_offset), digest_buffer(&c, from, READ), digest_buffer(&c, to, NAMED);
    return after(&c, DRIVER(queue, EnqueueCopyBuffer)(
        queue, from, to, from_offset, to_offset, size, wait_count, wait_list, event));
}

HOOK(cl_int, EnqueueFillBuffer, handle queue, handle buffer, const void *pattern,
     size_t pattern_size, size_t offset, size_t size, EVENTS) {
    Command c = {.what = fill_buffer, .direction = ON_DEVICE, .bytes = size};
    if (BEFORE(c) && pattern && pattern_size <= 128)
        DIGEST(offset, digest_of(pattern, pattern_size)), digest_buffer(&c, buffer, NAMED);
    return after(&c, DRIVER(queue, EnqueueFillBuffer)(
        queue, buffer, pattern, pattern_size, offset, size, wait_count, wait_list, event));
}

#define RECTANGLE                                                                        \
    const size_t *origin_a, const size_t *origin_b, const size_t *region, size_t row_a, \
        size_t slice_a, size_t row_b, size_t slice_b
#define THE_RECTANGLE origin_a, origin_b, region, row_a, slice_a, row_b, slice_b

static void digest_rectangle(RECTANGLE) {
    digest_words(origin_a, 3), digest_words(origin_b, 3), digest_words(region, 3);
    DIGEST(row_a, slice_a, row_b, slice_b);
}

HOOK(cl_int, EnqueueReadBufferRect, handle queue, handle buffer, cl_uint blocking, RECTANGLE,
     void *host, EVENTS) {
    Command c = {
        .what = read_buffer_rect, .direction = FROM_DEVICE, .blocking = blocking, .region = region};
    if (BEFORE(c)) digest_rectangle(THE_RECTANGLE), digest_buffer(&c, buffer, NAMED);
    return after(&c, DRIVER(queue, EnqueueReadBufferRect)(
        queue, buffer, blocking, THE_RECTANGLE, host, wait_count, wait_list, event));
}

HOOK(cl_int, EnqueueWriteBufferRect, handle queue, handle buffer, cl_uint blocking, RECTANGLE,
     const void *host, EVENTS) {
    Command c = {
        .what = write_buffer_rect, .direction = TO_DEVICE, .blocking = blocking, .region = region};
    if (BEFORE(c)) digest_rectangle(THE_RECTANGLE), digest_buffer(&c, buffer, CHANGED_BY_HOST);
    return after(&c, DRIVER(queue, EnqueueWriteBufferRect)(
        queue, buffer, blocking, THE_RECTANGLE, host, wait_count, wait_list, event));
}

HOOK(cl_int, EnqueueCopyBufferRect, handle queue, handle from, handle to, RECTANGLE, EVENTS) {
    Command c = {.what = copy_buffer_rect, .direction = ON_DEVICE, .region = region};
    if (BEFORE(c))
        digest_rectangle(THE_RECTANGLE), digest_buffer(&c, from, READ), digest_buffer(&c, to, NAMED);
    return after(&c, DRIVER(queue, EnqueueCopyBufferRect)(
        queue, from, to, THE_RECTANGLE, wait_count, wait_list, event));
}

/* Drivers take a map without flags as one for both reading and writing. */
unsigned direction_of_map(cl_flags flags) {
    unsigned direction =
        (flags & CL_MAP_READ ? FROM_DEVICE : 0) | (flags & CL_MAP_ANY_WRITE ? TO_DEVICE : 0);
    return direction ? direction : FROM_DEVICE | TO_DEVICE;
}

static void count_mapping(handle buffer, int change) {
    lock();
    Object *whole = whole_buffer(buffer);
    if (whole) whole->buffer.mappings += change;
    unlock();
}

HOOK(void *, EnqueueMapBuffer, handle queue, handle buffer, cl_uint blocking, cl_flags flags,
     size_t offset, size_t size, EVENTS, cl_int *error) {
    Command c = {
        .what = map_buffer, .direction = direction_of_map(flags), .blocking = blocking, .bytes = size};
    if (BEFORE(c)) DIGEST(flags, offset), digest_buffer(&c, buffer, NAMED);
    void *mapped = DRIVER(queue, EnqueueMapBuffer)(
        queue, buffer, blocking, flags, offset, size, wait_count, wait_list, event, error);
    if (mapped) count_mapping(buffer, 1);
    after(&c, mapped ? CL_SUCCESS : CL_INVALID_VALUE);
    return mapped;
}

HOOK(cl_int, EnqueueUnmapMemObject, handle queue, handle memory, void *mapped, EVENTS) {
    Command c = {.what = unmap};
    if (BEFORE(c)) digest_buffer(&c, memory, CHANGED_BY_HOST);
    cl_int status =
        DRIVER(queue, EnqueueUnmapMemObject)(queue, memory, mapped, wait_count, wait_list, event);
    if (!status) count_mapping(memory, -1);
    return after(&c, status);
}

HOOK(cl_int, EnqueueMigrateMemObjects, handle queue, cl_uint length, const handle *objects,
     cl_flags flags, EVENTS) {
    Command c = {.what = migrate_mem_objects};
    if (BEFORE(c)) flag(NO_SEQUENCE);
    return after(&c, DRIVER(queue, EnqueueMigrateMemObjects)(
        queue, length, objects, flags, wait_count, wait_list, event));
}
