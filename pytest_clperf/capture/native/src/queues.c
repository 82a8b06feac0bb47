/* Hooks for contexts and queues. Queues get profiling without their maker being told. */
#include "recorder.h"

static atomic_bool ever_forced;

/* Every object of a context that is made from now on will be known. */
static handle made_context(handle context) {
    if (context) LOCKED(remember(context, CONTEXT, NULL));
    return context;
}

HOOK(handle, CreateContext, const intptr_t *properties, cl_uint length, const handle *devices,
     void *notify, void *data, cl_int *error) {
    __auto_type create = DRIVER(length && devices ? devices[0] : NULL, CreateContext);
    return made_context(create(properties, length, devices, notify, data, error));
}

HOOK(handle, CreateContextFromType, const intptr_t *properties, cl_flags type, void *notify,
     void *data, cl_int *error) {
    __auto_type create = REPLACED(NULL, CreateContextFromType);
    return made_context((shows_chosen(type) ? context_on_shown : create)(properties, type, notify, data, error));
}

/* Gives up the programs and the finished events that would keep a context alive. */
static void let_go_of(handle context) {
    sampling_interrupt();
    log_retire(SIZE_MAX);
    lock();
    kernels_let_go(context);
    unlock();
}

RETAIN_HOOK(RetainContext)
RETAIN_HOOK(RetainCommandQueue)

HOOK(cl_int, ReleaseContext, handle context) {
    lock();
    bool is_last = drop(find(context, CONTEXT));
    unlock();
    if (is_last) let_go_of(context);
    return DRIVER(context, ReleaseContext)(context);
}

HOOK(cl_int, GetContextInfo, handle context, QUERY) {
    if (name == CL_CONTEXT_REFERENCE_COUNT) let_go_of(context);
    return DRIVER(context, GetContextInfo)(context, name, size, value, size_out);
}

/* A released queue stays known, since its events may still be asked for their times. */
HOOK(cl_int, ReleaseCommandQueue, handle queue) {
    sampling_interrupt();
    lock();
    Object *object = find(queue, QUEUE);
    bool is_last = drop(object), may_be_last = is_last || (object && object->holds == UNCOUNTED);
    bool wants_flush = may_be_last && queue_released(queue, object);
    handle context = is_last && drop(parent_of(object)) ? object->parent : NULL;
    unlock();
    if (wants_flush) DRIVER(queue, Flush)(queue);
    if (context) let_go_of(context);
    return DRIVER(queue, ReleaseCommandQueue)(queue);
}

static handle made_queue(handle queue, handle context, bool forced, const cl_flags *asked, size_t size) {
    if (!queue) return NULL;
    lock();
    Object *object = find(queue, QUEUE), *parent = find(context, CONTEXT);
    if (!object || object->holds <= 0) { /* a driver may hand its default device queue out again */
        remember(queue, QUEUE, parent);
        object = queue_object(queue);
        if ((object->queue.forced = forced)) ever_forced = true;
        append(&object->owned, asked, size);
    } else {
        hold(object);
    }
    if (parent && object->queue.properties & CL_QUEUE_ON_DEVICE) parent->context.has_device_queue = true;
    unlock();
    return queue;
}

static bool should_force(cl_flags properties) {
    return !(properties & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE));
}

HOOK(handle, CreateCommandQueue, handle context, handle device, cl_flags properties, cl_int *error) {
    __auto_type create = DRIVER(context, CreateCommandQueue);
    handle queue = NULL;
    if (should_force(properties))
        queue = create(context, device, properties | CL_QUEUE_PROFILING_ENABLE, error);
    return made_queue(queue ?: create(context, device, properties, error), context, queue != NULL, NULL, 0);
}

HOOK(handle, CreateCommandQueueWithProperties, handle context, handle device, const cl_flags *asked,
     cl_int *error) {
    __auto_type create = REPLACED(context, CreateCommandQueueWithProperties);
    size_t length = 0;
    while (asked && asked[length]) length += 2;
    cl_flags changed[length + 3];
    size_t at = 0;
    memset(changed, 0, sizeof changed);
    if (asked) memcpy(changed, asked, length * sizeof *asked);
    while (changed[at] && changed[at] != CL_QUEUE_PROPERTIES) at += 2;
    handle queue = NULL;
    if (should_force(changed[at + 1])) {
        changed[at] = CL_QUEUE_PROPERTIES;
        changed[at + 1] |= CL_QUEUE_PROFILING_ENABLE;
        queue = create(context, device, changed, error);
    }
    if (queue) return made_queue(queue, context, true, asked, asked ? (length + 1) * sizeof *asked : 0);
    return made_queue(create(context, device, asked, error), context, false, NULL, 0);
}

static const Object *forced_queue(handle queue) {
    lock();
    const Object *object = find(queue, QUEUE);
    if (object && !object->queue.forced) object = NULL;
    unlock();
    return object;
}

/* OpenCL 1.0 has this, and NVIDIA's driver still does. Profiling stays on. */
HOOK(cl_int, SetCommandQueueProperty, handle queue, cl_flags which, cl_uint enable, cl_flags *old) {
    const cl_flags profiling = CL_QUEUE_PROFILING_ENABLE, kept = enable ? 0 : profiling;
    before_unlogged();
    cl_int status = DRIVER(queue, SetCommandQueueProperty)(queue, which & ~kept, enable, old);
    if (status) return status;
    lock();
    Object *object = queue_object(queue);
    if (old && object->queue.forced) *old &= ~profiling;
    (void)ASK(GetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES, object->queue.properties);
    if (which & profiling) ever_forced |= object->queue.forced = object->queue.properties & kept;
    unlock();
    return status;
}

HOOK(cl_int, GetCommandQueueInfo, handle queue, QUERY) {
    __auto_type query = DRIVER(queue, GetCommandQueueInfo);
    if (name == CL_QUEUE_REFERENCE_COUNT) sampling_interrupt(), log_retire(SIZE_MAX); /* events hold it */
    bool tells = name == CL_QUEUE_PROPERTIES || name == CL_QUEUE_PROPERTIES_ARRAY;
    const Object *forced = tells ? forced_queue(queue) : NULL;
    size_t ignored;
    if (forced && name == CL_QUEUE_PROPERTIES_ARRAY && !query(queue, name, 0, NULL, &ignored))
        return give(forced->owned, size, value, size_out);
    cl_int status = query(queue, name, size, value, size_out);
    if (forced && value && !status) *(cl_flags *)value &= ~(cl_flags)CL_QUEUE_PROFILING_ENABLE;
    return status;
}

HOOK(cl_int, GetEventProfilingInfo, handle event, QUERY) {
    handle queue;
    if (ever_forced && ASK(GetEventInfo, event, CL_EVENT_COMMAND_QUEUE, queue) && forced_queue(queue))
        return CL_PROFILING_INFO_NOT_AVAILABLE;
    cl_int status = DRIVER(event, GetEventProfilingInfo)(event, name, size, value, size_out);
    if (!status && name == CL_PROFILING_COMMAND_END) host_waited();
    return status;
}
