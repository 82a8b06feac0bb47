/* Hooks for images, samplers, pipes and other APIs' objects. Their contents are not digested. */
#include "recorder.h"

static handle made(handle image, cl_flags flags, const cl_uint *carried) {
    handle parent = NULL;
    size_t size = 0;
    if (!image) return NULL;
    (void)ASK(GetMemObjectInfo, image, CL_MEM_ASSOCIATED_MEMOBJECT, parent);
    (void)ASK(GetMemObjectInfo, image, CL_MEM_SIZE, size);
    lock();
    Object *viewed = parent ? find_any(parent) : NULL;
    if (parent && !(viewed && is_memory(viewed))) remember(image, UNKNOWN_MEMORY, NULL);
    else new_memory(image, IMAGE, viewed, flags, size);
    if (carried) memcpy(find_any(image)->memory.carried, carried, 2 * sizeof *carried);
    unlock();
    return image;
}

/* The body of a hook that makes an image. */
#define MAKE(shape, creation)                                                 \
    const cl_uint *asked = format;                                            \
    cl_uint carrier[2];                                                       \
    cl_int status = check_image(context, flags, &format, shape, carrier);     \
    return status ? refused(status, error) : made(creation, flags, format == asked ? NULL : asked)

HOOK(handle, CreateImage, handle context, cl_flags flags, const cl_uint *format, const ImageShape *shape,
     void *host, cl_int *error) {
    MAKE(shape, DRIVER(context, CreateImage)(context, flags, format, shape, host, error));
}

HOOK(handle, CreateImageWithProperties, handle context, const cl_flags *properties, cl_flags flags,
     const cl_uint *format, const ImageShape *shape, void *host, cl_int *error) {
    __auto_type create = REPLACED(context, CreateImageWithProperties);
    MAKE(shape, create(context, properties, flags, format, shape, host, error));
}

HOOK(handle, CreateImage2D, handle context, cl_flags flags, const cl_uint *format, size_t width,
     size_t height, size_t row, void *host, cl_int *error) {
    ImageShape shape = {CL_MEM_OBJECT_IMAGE2D, width, height, 0, 0};
    MAKE(&shape, DRIVER(context, CreateImage2D)(context, flags, format, width, height, row, host, error));
}

HOOK(handle, CreateImage3D, handle context, cl_flags flags, const cl_uint *format, size_t width,
     size_t height, size_t depth, size_t row, size_t slice, void *host, cl_int *error) {
    ImageShape shape = {CL_MEM_OBJECT_IMAGE3D, width, height, depth, 0};
    MAKE(&shape, DRIVER(context, CreateImage3D)(context, flags, format, width, height, depth, row, slice, host, error));
}

HOOK(handle, CreatePipe, handle context, cl_flags flags, cl_uint packet_size, cl_uint packets,
     const intptr_t *properties, cl_int *error) {
    handle pipe = DRIVER(context, CreatePipe)(context, flags, packet_size, packets, properties, error);
    if (pipe) LOCKED(new_memory(pipe, UNKNOWN_MEMORY, NULL, 0, (size_t)packet_size * packets));
    return pipe;
}

static handle made_sampler(handle sampler) {
    if (sampler) LOCKED(remember(sampler, SAMPLER, NULL));
    return sampler;
}

HOOK(handle, CreateSampler, handle context, cl_uint normalized, cl_uint addressing, cl_uint filter,
     cl_int *error) {
    return made_sampler(DRIVER(context, CreateSampler)(context, normalized, addressing, filter, error));
}

HOOK(handle, CreateSamplerWithProperties, handle context, const cl_flags *properties, cl_int *error) {
    return made_sampler(DRIVER(context, CreateSamplerWithProperties)(context, properties, error));
}

RETAIN_HOOK(RetainSampler)
RELEASE_HOOK(ReleaseSampler, SAMPLER)

#define ON_IMAGE(name, where, which, ...)                                                    \
    Command c = {.what = name, .direction = where, .image = which, .region = region, .opaque = true, \
                 __VA_ARGS__}

HOOK(cl_int, EnqueueReadImage, handle queue, handle image, cl_uint blocking, const size_t *origin,
     const size_t *region, size_t row, size_t slice, void *host, EVENTS) {
    ON_IMAGE(read_image, FROM_DEVICE, image, .blocking = blocking);
    return ENQUEUE(DRIVER(queue, EnqueueReadImage), image, blocking, origin, region, row, slice, host);
}

HOOK(cl_int, EnqueueWriteImage, handle queue, handle image, cl_uint blocking, const size_t *origin,
     const size_t *region, size_t row, size_t slice, const void *host, EVENTS) {
    ON_IMAGE(write_image, TO_DEVICE, image, .blocking = blocking, .target = image);
    return ENQUEUE(DRIVER(queue, EnqueueWriteImage), image, blocking, origin, region, row, slice, host);
}

HOOK(cl_int, EnqueueCopyImage, handle queue, handle from, handle to, const size_t *from_origin,
     const size_t *to_origin, const size_t *region, EVENTS) {
    ON_IMAGE(copy_image, ON_DEVICE, from, .target = to);
    return ENQUEUE(DRIVER(queue, EnqueueCopyImage), from, to, from_origin, to_origin, region);
}

HOOK(cl_int, EnqueueFillImage, handle queue, handle image, const void *color, const size_t *origin,
     const size_t *region, EVENTS) {
    ON_IMAGE(fill_image, ON_DEVICE, image, .target = image);
    return ENQUEUE(DRIVER(queue, EnqueueFillImage), image, color, origin, region);
}

HOOK(cl_int, EnqueueCopyImageToBuffer, handle queue, handle image, handle buffer,
     const size_t *origin, const size_t *region, size_t offset, EVENTS) {
    ON_IMAGE(copy_image_to_buffer, ON_DEVICE, image, .target = buffer);
    return ENQUEUE(DRIVER(queue, EnqueueCopyImageToBuffer), image, buffer, origin, region, offset);
}

HOOK(cl_int, EnqueueCopyBufferToImage, handle queue, handle buffer, handle image, size_t offset,
     const size_t *origin, const size_t *region, EVENTS) {
    ON_IMAGE(copy_buffer_to_image, ON_DEVICE, image, .target = image);
    return ENQUEUE(DRIVER(queue, EnqueueCopyBufferToImage), buffer, image, offset, origin, region);
}

HOOK(void *, EnqueueMapImage, handle queue, handle image, cl_uint blocking, cl_flags flags,
     const size_t *origin, const size_t *region, size_t *row, size_t *slice, EVENTS, cl_int *error) {
    ON_IMAGE(map_image, direction_of_map(flags), image, .blocking = blocking, .target = image);
    BEFORE();
    void *mapped = DRIVER(queue, EnqueueMapImage)(queue, image, blocking, flags, origin, region, row,
                                                  slice, wait_count, wait_list, event, error);
    after(&c, mapped ? CL_SUCCESS : CL_INVALID_VALUE);
    return mapped;
}

#define SHARING_HOOKS(acquire, release)                                                         \
    HOOK(cl_int, acquire, handle queue, cl_uint length, const handle *objects, EVENTS) {        \
        __auto_type function = REPLACED(queue, acquire);                                        \
        Command c = {.what = acquire_gl_objects, .opaque = true};                               \
        untracked_arguments = true;                                                             \
        return ENQUEUE(function, length, objects);                                              \
    }                                                                                           \
    HOOK(cl_int, release, handle queue, cl_uint length, const handle *objects, EVENTS) {        \
        __auto_type function = REPLACED(queue, release);                                        \
        Command c = {.what = release_gl_objects, .opaque = true};                               \
        return ENQUEUE(function, length, objects);                                              \
    }
SHARING_HOOKS(EnqueueAcquireGLObjects, EnqueueReleaseGLObjects)
SHARING_HOOKS(EnqueueAcquireEGLObjectsKHR, EnqueueReleaseEGLObjectsKHR)
