/* Hooks for images, pipes and OpenGL's objects. Their contents are not digested. */
#include "recorder.h"

static handle opaque(handle memory) {
    if (!memory) return NULL;
    lock();
    remember(memory, OPAQUE_MEMORY);
    unlock();
    return memory;
}

static handle made(handle image, cl_flags flags) {
    handle parent = NULL;
    size_t size = 0;
    if (!image || !recording) return opaque(image);
    (void)ASK(GetMemObjectInfo, image, CL_MEM_ASSOCIATED_MEMOBJECT, parent);
    (void)ASK(GetMemObjectInfo, image, CL_MEM_SIZE, size);
    if (!parent) count_allocation(flags, size);
    return opaque(image);
}

HOOK(handle, CreateImage, handle context, cl_flags flags, const void *format, const void *shape,
     void *host, cl_int *error) {
    return made(DRIVER(context, CreateImage)(context, flags, format, shape, host, error), flags);
}

HOOK(handle, CreateImageWithProperties, handle context, const cl_flags *properties, cl_flags flags,
     const void *format, const void *shape, void *host, cl_int *error) {
    __auto_type create = DRIVER(context, CreateImageWithProperties);
    return made(create(context, properties, flags, format, shape, host, error), flags);
}

HOOK(handle, CreateImage2D, handle context, cl_flags flags, const void *format, size_t width,
     size_t height, size_t row, void *host, cl_int *error) {
    __auto_type create = DRIVER(context, CreateImage2D);
    return made(create(context, flags, format, width, height, row, host, error), flags);
}

HOOK(handle, CreateImage3D, handle context, cl_flags flags, const void *format, size_t width,
     size_t height, size_t depth, size_t row, size_t slice, void *host, cl_int *error) {
    __auto_type create = DRIVER(context, CreateImage3D);
    return made(create(context, flags, format, width, height, depth, row, slice, host, error), flags);
}

HOOK(handle, CreatePipe, handle context, cl_flags flags, cl_uint packet_size, cl_uint packets,
     const intptr_t *properties, cl_int *error) {
    return opaque(DRIVER(context, CreatePipe)(context, flags, packet_size, packets, properties, error));
}

#define ON_IMAGE(name, where, which, ...)                                                       \
    Command c = {.what = name, .direction = where, .image = which, .region = region, __VA_ARGS__}; \
    if (BEFORE(c)) flag(NO_SEQUENCE)

HOOK(cl_int, EnqueueReadImage, handle queue, handle image, cl_uint blocking, const size_t *origin,
     const size_t *region, size_t row, size_t slice, void *host, EVENTS) {
    ON_IMAGE(read_image, FROM_DEVICE, image, .blocking = blocking);
    return after(&c, DRIVER(queue, EnqueueReadImage)(
        queue, image, blocking, origin, region, row, slice, host, wait_count, wait_list, event));
}

HOOK(cl_int, EnqueueWriteImage, handle queue, handle image, cl_uint blocking, const size_t *origin,
     const size_t *region, size_t row, size_t slice, const void *host, EVENTS) {
    ON_IMAGE(write_image, TO_DEVICE, image, .blocking = blocking);
    return after(&c, DRIVER(queue, EnqueueWriteImage)(
        queue, image, blocking, origin, region, row, slice, host, wait_count, wait_list, event));
}

HOOK(cl_int, EnqueueCopyImage, handle queue, handle from, handle to, const size_t *from_origin,
     const size_t *to_origin, const size_t *region, EVENTS) {
    ON_IMAGE(copy_image, ON_DEVICE, from);
    return after(&c, DRIVER(queue, EnqueueCopyImage)(
        queue, from, to, from_origin, to_origin, region, wait_count, wait_list, event));
}

HOOK(cl_int, EnqueueFillImage, handle queue, handle image, const void *color, const size_t *origin,
     const size_t *region, EVENTS) {
    ON_IMAGE(fill_image, ON_DEVICE, image);
    return after(&c, DRIVER(queue, EnqueueFillImage)(
        queue, image, color, origin, region, wait_count, wait_list, event));
}

HOOK(cl_int, EnqueueCopyImageToBuffer, handle queue, handle image, handle buffer,
     const size_t *origin, const size_t *region, size_t offset, EVENTS) {
    ON_IMAGE(copy_image_to_buffer, ON_DEVICE, image);
    return after(&c, DRIVER(queue, EnqueueCopyImageToBuffer)(
        queue, image, buffer, origin, region, offset, wait_count, wait_list, event));
}

HOOK(cl_int, EnqueueCopyBufferToImage, handle queue, handle buffer, handle image, size_t offset,
     const size_t *origin, const size_t *region, EVENTS) {
    ON_IMAGE(copy_buffer_to_image, ON_DEVICE, image);
    return after(&c, DRIVER(queue, EnqueueCopyBufferToImage)(
        queue, buffer, image, offset, origin, region, wait_count, wait_list, event));
}

HOOK(void *, EnqueueMapImage, handle queue, handle image, cl_uint blocking, cl_flags flags,
     const size_t *origin, const size_t *region, size_t *row, size_t *slice, EVENTS, cl_int *error) {
    ON_IMAGE(map_image, direction_of_map(flags), image, .blocking = blocking);
    void *mapped = DRIVER(queue, EnqueueMapImage)(queue, image, blocking, flags, origin, region, row,
                                                  slice, wait_count, wait_list, event, error);
    after(&c, mapped ? CL_SUCCESS : CL_INVALID_VALUE);
    return mapped;
}

HOOK(cl_int, EnqueueAcquireGLObjects, handle queue, cl_uint length, const handle *objects, EVENTS) {
    Command c = {.what = acquire_gl_objects};
    untracked_arguments = true;
    BEFORE(c);
    return after(&c, DRIVER(queue, EnqueueAcquireGLObjects)(
        queue, length, objects, wait_count, wait_list, event));
}

HOOK(cl_int, EnqueueReleaseGLObjects, handle queue, cl_uint length, const handle *objects, EVENTS) {
    Command c = {.what = release_gl_objects};
    BEFORE(c);
    return after(&c, DRIVER(queue, EnqueueReleaseGLObjects)(
        queue, length, objects, wait_count, wait_list, event));
}
