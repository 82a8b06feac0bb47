/* Functions of extensions do not go through the dispatch table, so each is wrapped when it is looked
   up. One that the recorder does not know marks its call, whose record is then not taken as whole. */
#include "recorder.h"

#include <dlfcn.h>
#include <fnmatch.h>

static handle CreateCommandBuffer(cl_uint length, const handle *queues, const void *properties,
                                  cl_int *error) {
    handle buffer = ((__typeof__(&CreateCommandBuffer))take_wrapped())(length, queues, properties, error);
    if (buffer && length) LOCKED(remember(buffer, COMMAND_BUFFER, NULL)->parent = queues[0]);
    return buffer;
}

/* On PoCL and on Intel's CPU runtime, a command buffer's event is only a marker after its commands. */
static bool needs_opening(handle queue) {
    handle device;
    cl_flags type;
    return ASK(GetCommandQueueInfo, queue, CL_QUEUE_DEVICE, device) &&
           (is_pocl(device) || (ASK(GetDeviceInfo, device, CL_DEVICE_TYPE, type) && type & CL_DEVICE_TYPE_CPU));
}

/* It is timed as one command. */
static cl_int EnqueueCommandBuffer(cl_uint length, handle *queues, handle buffer, EVENTS) {
    __typeof__(&EnqueueCommandBuffer) enqueue = take_wrapped();
    lock();
    const Object *object = find(buffer, COMMAND_BUFFER);
    handle queue = length && queues ? queues[0] : object ? object->parent : NULL;
    unlock();
    Command c = {.what = command_buffer, .opaque = true};
    BEFORE();
    if (c.call && needs_opening(queue) &&
        DRIVER(queue, EnqueueMarkerWithWaitList)(queue, wait_count, wait_list, &c.opening))
        c.opening = NULL;
    cl_int status = enqueue(length, queues, buffer, wait_count, wait_list, event);
    if (!status) flag(queue ? USED_COMMAND_BUFFER : UNSEEN_COMMAND | NO_SEQUENCE);
    return after(&c, status);
}

static intptr_t unknown_command(ANY_WORDS(intptr_t)) {
    AnyFunction *function = take_wrapped();
    flag(UNSEEN_COMMAND | NO_SEQUENCE);
    return function(ANY_WORDS());
}

static intptr_t unknown_marker(ANY_WORDS(intptr_t)) {
    AnyFunction *function = take_wrapped();
    before_unlogged();
    count(MARKERS, 1);
    return function(ANY_WORDS());
}

static intptr_t unknown_allocation(ANY_WORDS(intptr_t)) {
    AnyFunction *function = take_wrapped();
    flag(UNSEEN_MEMORY);
    untracked_arguments = true;
    return function(ANY_WORDS());
}

static intptr_t unknown_argument(ANY_WORDS(intptr_t)) {
    untracked_arguments = true;
    return ((AnyFunction *)take_wrapped())(ANY_WORDS());
}

/* The first pattern that a name matches decides. Many have the parameters of a core function. */
static void *hook_for(const char *name) {
#define CORE(function) hooks[at_##function]
    const struct {
        const char *pattern;
        void *hook;
    } table[] = {
        {"clCreateCommandQueueWithProperties[KI]*", CORE(CreateCommandQueueWithProperties)},
        {"clCreateProgramWithILKHR", CORE(CreateProgramWithIL)},
        {"clCreateBufferWithPropertiesINTEL", CORE(CreateBufferWithProperties)},
        {"clCreateImageWithPropertiesINTEL", CORE(CreateImageWithProperties)},
        {"clCreateBufferNV", CreateBufferNV},
        {"clEnqueueMigrateMemObjectEXT", CORE(EnqueueMigrateMemObjects)},
        {"clEnqueueAcquire*GLObjects*", CORE(EnqueueAcquireGLObjects)},
        {"clEnqueueRelease*GLObjects*", CORE(EnqueueReleaseGLObjects)},
        {"clHostMemAllocINTEL", HostMemAllocINTEL},
        {"clDeviceMemAllocINTEL", DeviceMemAllocINTEL},
        {"clSharedMemAllocINTEL", DeviceMemAllocINTEL},
        {"clMem*FreeINTEL", MemFreeINTEL},
        {"clSetKernelArgMemPointerINTEL", CORE(SetKernelArgSVMPointer)},
        {"clEnqueueMemcpyINTEL", CORE(EnqueueSVMMemcpy)},
        {"clEnqueueMemFillINTEL", CORE(EnqueueSVMMemFill)},
        {"clEnqueueMemsetINTEL", EnqueueMemsetINTEL},
        {"clEnqueueMigrateMemINTEL", EnqueueMigrateMemINTEL},
        {"clEnqueueMemAdviseINTEL", unknown_marker},
        {"clEnqueue*SemaphoresKHR", unknown_marker},
        {"clCreateCommandBufferKHR", CreateCommandBuffer},
        {"clEnqueueCommandBufferKHR", EnqueueCommandBuffer},
        {"clEnqueue*", unknown_command},
        {"clSetKernel*", unknown_argument},
        {"clGet*", NULL},
        {"cl*Alloc*", unknown_allocation},
        {"clCreateBuffer*", unknown_allocation},
        {"clCreateImage*", unknown_allocation},
        {"clImportMemory*", unknown_allocation},
    };
    for (size_t i = 0; i < LENGTH(table); i++)
        if (!fnmatch(table[i].pattern, name, 0)) return table[i].hook;
    return NULL;
}

bool is_loaders(void *function) {
    Dl_info where;
    return dladdr(function, &where) && where.dli_fname && !strncmp(basename(where.dli_fname), "libOpenCL", 9);
}

/* Some drivers also hand out their core functions, and some a loader's, which lead to the hooks. */
void *watch_extension(const char *name, void *function) {
    if (!function && name && meets_target() && !strcmp(name, "clCreateBufferNV")) return (void *)CreateBufferNV;
    void *hook = function && name ? hook_for(name) : NULL;
    if (!hook || is_loaders(function)) return function;
    lock();
    void *wrapper = wrapped(hook, function);
    unlock();
    if (!wrapper) flag(UNSEEN_COMMAND | NO_SEQUENCE);
    return wrapper ?: function;
}

HOOK(void *, GetExtensionFunctionAddressForPlatform, handle platform, const char *name) {
    __auto_type look_up = DRIVER(platform, GetExtensionFunctionAddressForPlatform);
    return watch_extension(name, look_up(platform, name));
}
