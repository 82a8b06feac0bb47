/* Hooks for queues, events and waits. Queues get profiling without their maker being told. */
#include "recorder.h"

atomic_long user_events;
static atomic_bool forcing = true, ever_forced;

EXPORT void clperf_force_profiling(int enabled) { forcing = enabled; }

/* Also for a queue that was made before the hooks were there. Needs the lock. */
Object *queue_object(handle queue) {
    Object *object = find(queue, QUEUE);
    if (object) return object;
    object = remember(queue, QUEUE);
    handle context = NULL;
    (void)ASK(GetCommandQueueInfo, queue, CL_QUEUE_DEVICE, object->queue.device);
    (void)ASK(GetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES, object->queue.properties);
    (void)ASK(GetCommandQueueInfo, queue, CL_QUEUE_CONTEXT, context);
    object->queue.context_is_known = find(context, CONTEXT) != NULL;
    return object;
}

static handle made(handle queue, bool forced, const cl_flags *asked, size_t asked_size) {
    if (!queue) return NULL;
    lock();
    forget(queue);
    Object *object = queue_object(queue);
    if ((object->queue.forced = forced)) ever_forced = true;
    if (asked_size) object->owned = memcpy(resized(NULL, asked_size), asked, asked_size);
    object->owned_size = asked_size;
    unlock();
    return queue;
}

static bool should_force(cl_flags properties) {
    return forcing && !(properties & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE));
}

HOOK(handle, CreateCommandQueue, handle context, handle device, cl_flags properties, cl_int *error) {
    __auto_type create = DRIVER(context, CreateCommandQueue);
    handle queue = NULL;
    if (should_force(properties))
        queue = create(context, device, properties | CL_QUEUE_PROFILING_ENABLE, error);
    return made(queue ? queue : create(context, device, properties, error), queue != NULL, NULL, 0);
}

HOOK(handle, CreateCommandQueueWithProperties, handle context, handle device, const cl_flags *asked,
     cl_int *error) {
    __auto_type create = DRIVER(context, CreateCommandQueueWithProperties);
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
    if (queue) return made(queue, true, asked, asked ? (length + 1) * sizeof *asked : 0);
    return made(create(context, device, asked, error), false, NULL, 0);
}

static const Object *forced_queue(handle queue) {
    lock();
    const Object *object = find(queue, QUEUE);
    if (object && !object->queue.forced) object = NULL;
    unlock();
    return object;
}

HOOK(cl_int, GetCommandQueueInfo, handle queue, QUERY) {
    __auto_type query = DRIVER(queue, GetCommandQueueInfo);
    bool tells = name == CL_QUEUE_PROPERTIES || name == CL_QUEUE_PROPERTIES_ARRAY;
    const Object *forced = tells ? forced_queue(queue) : NULL;
    size_t ignored;
    if (forced && name == CL_QUEUE_PROPERTIES_ARRAY && !query(queue, name, 0, NULL, &ignored)) {
        if (value && size < forced->owned_size) return CL_INVALID_VALUE;
        if (value && forced->owned) memcpy(value, forced->owned, forced->owned_size);
        if (size_out) *size_out = forced->owned_size;
        return CL_SUCCESS;
    }
    cl_int status = query(queue, name, size, value, size_out);
    if (forced && value && !status) *(cl_flags *)value &= ~(cl_flags)CL_QUEUE_PROFILING_ENABLE;
    return status;
}

HOOK(cl_int, GetEventProfilingInfo, handle event, QUERY) {
    handle queue;
    if (ever_forced && ASK(GetEventInfo, event, CL_EVENT_COMMAND_QUEUE, queue) && forced_queue(queue))
        return CL_PROFILING_INFO_NOT_AVAILABLE;
    return DRIVER(event, GetEventProfilingInfo)(event, name, size, value, size_out);
}

/* A program may end at any moment, so its timestamps are saved after each of its waits. */
void host_waited(void) {
    if (folder) log_retire(16);
}

HOOK(cl_int, ReleaseCommandQueue, handle queue) {
    queue_released(queue);
    return DRIVER(queue, ReleaseCommandQueue)(queue);
}

HOOK(cl_int, Finish, handle queue) {
    count(WAITS, 1);
    cl_int status = DRIVER(queue, Finish)(queue);
    host_waited();
    return status;
}

/* pyopencl waits again when it drops a transfer's event, so each transfer is waited for once. */
static bool is_new_wait(cl_uint length, const handle *events) {
    bool is_new = false;
    lock();
    for (cl_uint i = 0; i < length; i++) {
        Object *event = find(events[i], EVENT);
        cl_uint type = 0; /* another kind of event may have taken a transfer's address */
        if (event) (void)ASK(GetEventInfo, events[i], CL_EVENT_COMMAND_TYPE, type);
        is_new |= !event || event->call != recording || event->transfer.type != type ||
                  !event->transfer.waited_for;
        if (event) event->transfer.waited_for = true;
    }
    unlock();
    return is_new;
}

HOOK(cl_int, WaitForEvents, cl_uint length, const handle *events) {
    if (!length || !events) return CL_INVALID_VALUE;
    if (recording && is_new_wait(length, events)) count(WAITS, 1);
    cl_int status = DRIVER(events[0], WaitForEvents)(length, events);
    host_waited();
    return status;
}

HOOK(handle, CreateUserEvent, handle context, cl_int *error) {
    handle event = DRIVER(context, CreateUserEvent)(context, error);
    if (!event) return NULL;
    lock();
    remember(event, USER_EVENT);
    user_events++;
    unlock();
    return event;
}

HOOK(cl_int, SetUserEventStatus, handle event, cl_int execution_status) {
    lock();
    if (execution_status <= CL_COMPLETE && find(event, USER_EVENT)) {
        forget(event);
        user_events--;
    }
    unlock();
    return DRIVER(event, SetUserEventStatus)(event, execution_status);
}
