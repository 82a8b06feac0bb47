/* Hooks for building programs, making kernels, setting their arguments and launching them. */
#include "recorder.h"

static void built(handle program) {
    count(BUILDS, 1);
    if (!program) return;
    lock();
    remember(program, PROGRAM);
    unlock();
}

/* A number that changes when the program is built again. */
EXPORT uint64_t clperf_build_of(handle program) {
    lock();
    uint64_t build = find_or_remember(program, PROGRAM)->serial;
    unlock();
    return build;
}

HOOK(cl_int, BuildProgram, handle program, cl_uint length, const handle *devices,
     const char *options, void *notify, void *data) {
    built(program);
    return DRIVER(program, BuildProgram)(program, length, devices, options, notify, data);
}

HOOK(cl_int, CompileProgram, handle program, cl_uint length, const handle *devices,
     const char *options, cl_uint header_count, const handle *headers, const char **names,
     void *notify, void *data) {
    built(program);
    return DRIVER(program, CompileProgram)(
        program, length, devices, options, header_count, headers, names, notify, data);
}

HOOK(handle, LinkProgram, handle context, cl_uint length, const handle *devices,
     const char *options, cl_uint part_count, const handle *parts, void *notify, void *data,
     cl_int *error) {
    handle program = DRIVER(context, LinkProgram)(
        context, length, devices, options, part_count, parts, notify, data, error);
    built(program);
    return program;
}

static handle made(handle kernel, handle original) {
    if (!kernel) return NULL;
    count(KERNELS_CREATED, 1);
    lock();
    Object *object = remember(kernel, KERNEL), *from = find(original, KERNEL);
    if (from && from->owned) {
        object->owned = memcpy(resized(NULL, from->owned_size), from->owned, from->owned_size);
        object->owned_size = from->owned_size;
    }
    object->kernel.opaque = from && from->kernel.opaque;
    unlock();
    return kernel;
}

HOOK(handle, CreateKernel, handle program, const char *name, cl_int *error) {
    return made(DRIVER(program, CreateKernel)(program, name, error), NULL);
}

HOOK(handle, CloneKernel, handle kernel, cl_int *error) {
    return made(DRIVER(kernel, CloneKernel)(kernel, error), kernel);
}

HOOK(cl_int, CreateKernelsInProgram, handle program, cl_uint room, handle *kernels, cl_uint *length) {
    cl_uint own_length = 0;
    if (kernels && !length) length = &own_length;
    cl_int status = DRIVER(program, CreateKernelsInProgram)(program, room, kernels, length);
    for (cl_uint i = 0; !status && kernels && i < *length && i < room; i++) made(kernels[i], NULL);
    return status;
}

static Argument argument_from(size_t size, const void *value) {
    if (!value) return (Argument){LOCAL, size};
    if (size == sizeof(handle)) {
        handle key;
        memcpy(&key, value, sizeof key);
        if (find(key, BUFFER)) return (Argument){MEMORY, (uintptr_t)key};
        if (find(key, OPAQUE_MEMORY) || find(key, QUEUE)) return (Argument){OPAQUE, 0};
    }
    return (Argument){BYTES, digest_of(value, size)};
}

/* Needs the lock. */
static void set_argument(handle kernel, cl_uint index, Argument argument) {
    Object *object = find_or_remember(kernel, KERNEL);
    size_t size = ((size_t)index + 1) * sizeof argument;
    if (size > object->owned_size) {
        object->owned = resized(object->owned, size);
        memset((char *)object->owned + object->owned_size, 0, size - object->owned_size);
        object->owned_size = size;
    }
    ((Argument *)object->owned)[index] = argument;
}

HOOK(cl_int, SetKernelArg, handle kernel, cl_uint index, size_t size, const void *value) {
    cl_int status = DRIVER(kernel, SetKernelArg)(kernel, index, size, value);
    if (status || folder) return status;
    lock();
    set_argument(kernel, index, argument_from(size, value));
    unlock();
    return status;
}

HOOK(cl_int, SetKernelArgSVMPointer, handle kernel, cl_uint index, const void *pointer) {
    cl_int status = DRIVER(kernel, SetKernelArgSVMPointer)(kernel, index, pointer);
    if (status) return status;
    lock();
    set_argument(kernel, index, (Argument){OPAQUE, 0});
    unlock();
    return status;
}

HOOK(cl_int, SetKernelExecInfo, handle kernel, cl_uint name, size_t size, const void *value) {
    lock();
    find_or_remember(kernel, KERNEL)->kernel.opaque = true;
    unlock();
    return DRIVER(kernel, SetKernelExecInfo)(kernel, name, size, value);
}

HOOK(cl_int, EnqueueNDRangeKernel, handle queue, handle kernel, cl_uint dimensions,
     const size_t *offset, const size_t *global, const size_t *local, EVENTS) {
    cl_uint kept = dimensions < 3 ? dimensions : 3;
    Command c = {.what = launch, .kernel = kernel, .dimensions = kept, .global = global, .local = local};
    if (BEFORE(c)) digest_launch(&c, offset);
    return after(&c, DRIVER(queue, EnqueueNDRangeKernel)(
        queue, kernel, dimensions, offset, global, local, wait_count, wait_list, event));
}

HOOK(cl_int, EnqueueTask, handle queue, handle kernel, EVENTS) {
    static const size_t one = 1;
    Command c = {.what = launch, .kernel = kernel, .dimensions = 1, .global = &one, .local = &one};
    if (BEFORE(c)) digest_launch(&c, NULL);
    return after(&c, DRIVER(queue, EnqueueTask)(queue, kernel, wait_count, wait_list, event));
}

HOOK(cl_int, EnqueueNativeKernel, handle queue, void *function, void *arguments, size_t size,
     cl_uint length, const handle *buffers, const void **places, EVENTS) {
    flag(UNSEEN_COMMAND | NO_SEQUENCE);
    return DRIVER(queue, EnqueueNativeKernel)(
        queue, function, arguments, size, length, buffers, places, wait_count, wait_list, event);
}
