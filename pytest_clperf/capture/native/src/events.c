/* Hooks for events, markers, and every way to learn that a command has ended. */
#include "recorder.h"

HOOK(cl_int, Finish, handle queue) {
    count(WAITS, 1);
    sampling_interrupt();
    cl_int status = DRIVER(queue, Finish)(queue);
    host_waited();
    return with_fault(status);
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
    return with_fault(status);
}

HOOK(cl_int, GetEventInfo, handle event, QUERY) {
    bool is_held = name == CL_EVENT_REFERENCE_COUNT && log_retire(SIZE_MAX) && log_holds(event);
    cl_int status = DRIVER(event, GetEventInfo)(event, name, size, value, size_out);
    if (status || !value) return status;
    if (name == CL_EVENT_COMMAND_TYPE && *(cl_uint *)value == CL_COMMAND_NATIVE_KERNEL && meets_target())
        *(cl_uint *)value = CL_COMMAND_NDRANGE_KERNEL;
    if (is_held && *(cl_uint *)value > 1) --*(cl_uint *)value;
    if (name == CL_EVENT_COMMAND_EXECUTION_STATUS && *(cl_int *)value <= CL_COMPLETE) host_waited();
    return status;
}

typedef struct {
    EventCallback *notify;
    void *data;
} Callback;

static void notify_after_saving(handle event, cl_int status, void *data) {
    Callback callback = *(Callback *)data;
    free(data);
    host_waited();
    callback.notify(event, status, callback.data);
}

HOOK(cl_int, SetEventCallback, handle event, cl_int when, EventCallback *notify, void *data) {
    __auto_type set = DRIVER(event, SetEventCallback);
    if (!program_folder || !notify || when != CL_COMPLETE) return set(event, when, notify, data);
    Callback *callback = resized(NULL, sizeof *callback);
    *callback = (Callback){notify, data};
    cl_int status = set(event, when, notify_after_saving, callback);
    if (status) free(callback);
    return status;
}

HOOK(handle, CreateUserEvent, handle context, cl_int *error) {
    handle event = DRIVER(context, CreateUserEvent)(context, error);
    if (!event) return NULL;
    lock();
    Object *object = remember(event, USER_EVENT, NULL), *parent = find(context, CONTEXT);
    if (parent) object->parent = context, object->parent_serial = parent->serial, parent->context.user_events++;
    user_events++;
    unlock();
    return event;
}

HOOK(cl_int, SetUserEventStatus, handle event, cl_int execution_status) {
    lock();
    Object *object = execution_status <= CL_COMPLETE ? find(event, USER_EVENT) : NULL;
    if (object && parent_of(object)) parent_of(object)->context.user_events--;
    if (object) forget(object), user_events--;
    unlock();
    return DRIVER(event, SetUserEventStatus)(event, execution_status);
}

/* Markers and barriers are counted, and not timed: they do no work. */
static cl_int marked(cl_int status) {
    if (!status) count(MARKERS, 1);
    return status;
}
#define MARK(function, ...) (before_unlogged(), marked(DRIVER(queue, function)(__VA_ARGS__)))

HOOK(cl_int, EnqueueMarker, handle queue, handle *event) {
    return MARK(EnqueueMarker, queue, event);
}

HOOK(cl_int, EnqueueBarrier, handle queue) { return MARK(EnqueueBarrier, queue); }

HOOK(cl_int, EnqueueWaitForEvents, handle queue, cl_uint length, const handle *events) {
    return MARK(EnqueueWaitForEvents, queue, length, events);
}

HOOK(cl_int, EnqueueMarkerWithWaitList, handle queue, EVENTS) {
    return MARK(EnqueueMarkerWithWaitList, queue, wait_count, wait_list, event);
}

HOOK(cl_int, EnqueueBarrierWithWaitList, handle queue, EVENTS) {
    return MARK(EnqueueBarrierWithWaitList, queue, wait_count, wait_list, event);
}
