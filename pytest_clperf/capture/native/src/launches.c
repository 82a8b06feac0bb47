/* Hooks for making kernels, setting their arguments and launching them. */
#include "recorder.h"

static void set_argument(Object *kernel, cl_uint index, Argument new, const void *value, size_t size) {
    if (index >= kernel->argument_count) {
        kernel->arguments = resized(kernel->arguments, ((size_t)index + 1) * sizeof new);
        while (kernel->argument_count <= index) kernel->arguments[kernel->argument_count++] = (Argument){0};
    }
    Argument *argument = &kernel->arguments[index];
    kernel->kernel.local_arguments += (new.kind == LOCAL ? new.word : 0) - (argument->kind == LOCAL ? argument->word : 0);
    argument->kind = new.kind, argument->word = new.word;
    if (new.kind != VALUE) return;
    if (argument->value.size != size) argument->value = (Bytes){resized(argument->value.data, size), size};
    if (size) memcpy(argument->value.data, value, size);
}

/* A kernel holds its program, since the program can be had back from it. */
static handle made(handle kernel, handle program, handle original) {
    if (!kernel) return NULL;
    count(KERNELS_CREATED, 1);
    lock();
    Object *from = original ? kernel_object(original) : NULL;
    Build *build = share_build(from ? from->build : build_of(program));
    Object *object = remember(kernel, KERNEL, from ? parent_of(from) : find(program, PROGRAM));
    object->build = build;
    for (cl_uint i = 0; from && i < from->argument_count; i++)
        set_argument(object, i, from->arguments[i], from->arguments[i].value.data, from->arguments[i].value.size);
    object->kernel.is_whole = from && from->holds == UNCOUNTED;
    object->kernel.opaque = from && (from->kernel.opaque || from->holds == UNCOUNTED);
    unlock();
    return kernel;
}

HOOK(handle, CreateKernel, handle program, const char *name, cl_int *error) {
    return made(DRIVER(program, CreateKernel)(program, name, error), program, NULL);
}

HOOK(handle, CloneKernel, handle kernel, cl_int *error) {
    return made(DRIVER(kernel, CloneKernel)(kernel, error), NULL, kernel);
}

HOOK(cl_int, CreateKernelsInProgram, handle program, cl_uint room, handle *kernels, cl_uint *length) {
    cl_uint own_length = 0;
    if (kernels && !length) length = &own_length;
    cl_int status = DRIVER(program, CreateKernelsInProgram)(program, room, kernels, length);
    for (cl_uint i = 0; !status && kernels && i < *length && i < room; i++) made(kernels[i], program, NULL);
    return status;
}

RETAIN_HOOK(RetainKernel)
RELEASE_HOOK(ReleaseKernel, KERNEL)

static Argument argument_from(size_t size, const void *value) {
    if (!value) return (Argument){.kind = LOCAL, .word = size};
    handle key = NULL;
    if (size == sizeof key) memcpy(&key, value, sizeof key);
    const Object *object = key ? find_any(key) : NULL;
    if (object && (is_memory(object) || object->kind == SAMPLER || object->kind == QUEUE))
        return (Argument){.kind = OBJECT, .word = (uintptr_t)key};
    return (Argument){.kind = VALUE, .word = digest_of(value, size)};
}

HOOK(cl_int, SetKernelArg, handle kernel, cl_uint index, size_t size, const void *value) {
    cl_int status = DRIVER(kernel, SetKernelArg)(kernel, index, size, value);
    if (status) return status;
    lock();
    set_argument(find_or_adopt(kernel, KERNEL), index, argument_from(size, value), value, size);
    unlock();
    return status;
}

HOOK(cl_int, SetKernelArgSVMPointer, handle kernel, cl_uint index, const void *address) {
    cl_int status = REPLACED(kernel, SetKernelArgSVMPointer)(kernel, index, address);
    if (status) return status;
    lock();
    set_argument(find_or_adopt(kernel, KERNEL), index, (Argument){.kind = ADDRESS, .word = (uintptr_t)address}, NULL, 0);
    unlock();
    return status;
}

/* The kernel may now reach memory that is none of its arguments. */
HOOK(cl_int, SetKernelExecInfo, handle kernel, cl_uint name, size_t size, const void *value) {
    cl_int status = REPLACED(kernel, SetKernelExecInfo)(kernel, name, size, value);
    if (!status) LOCKED(find_or_adopt(kernel, KERNEL)->kernel.opaque = true);
    return status;
}

HOOK(cl_int, EnqueueNDRangeKernel, handle queue, handle kernel, cl_uint dimensions,
     const size_t *offset, const size_t *global, const size_t *local, EVENTS) {
    Command c = {.what = launch, .kernel = kernel, .dimensions = dimensions <= 3 ? dimensions : 0,
                 .offset = offset, .global = global, .local = local};
    Object *targets = target_record(kernel, TARGET_KERNEL);
    if (!targets) return ENQUEUE(DRIVER(queue, EnqueueNDRangeKernel), kernel, dimensions, offset, global, local);
    BEFORE();
    return after(&c, launch_on_target(&c, targets, event));
}

HOOK(cl_int, EnqueueTask, handle queue, handle kernel, EVENTS) {
    static const size_t one = 1;
    if (target_record(kernel, TARGET_KERNEL))
        return EnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, wait_count, wait_list, event);
    Command c = {.what = launch, .kernel = kernel, .dimensions = 1, .global = &one, .local = &one};
    return ENQUEUE(DRIVER(queue, EnqueueTask), kernel);
}

HOOK(cl_int, EnqueueNativeKernel, handle queue, void *function, void *arguments, size_t size,
     cl_uint length, const handle *buffers, const void **places, EVENTS) {
    cl_int status = DRIVER(queue, EnqueueNativeKernel)(
        queue, function, arguments, size, length, buffers, places, wait_count, wait_list, event);
    if (!status) flag(UNSEEN_COMMAND | NO_SEQUENCE);
    return status;
}
