/* Begin and end calls, and record the commands in between. */
#include "recorder.h"

#define AS_STRING(name) #name " "
EXPORT const char *const clperf_transfer_names = TRANSFER_NAMES(AS_STRING);

_Atomic uint64_t recording;
Call *call;

static uint64_t last_call;
static Call *calls; /* those that have not been read */
static size_t call_count, waited_count;
static handle timer_queue, timer_device, timer_marker;
static long user_events_before;

typedef struct {
    handle queue;
    bool released; /* since its last command, so that it may no longer exist */
} Used;
static Used *queues; /* of the current call, by number */
static size_t queue_count;
static handle *devices; /* that ran commands */
static size_t device_count;

/* Takes the lock, unless the call with this number has ended. */
static bool enter(uint64_t number) {
    if (!number) return false;
    lock();
    if (number == recording && (call || files_open())) return true;
    unlock();
    return false;
}

void count(int which, uint64_t amount) {
    if (!enter(recording)) return;
    call->counts[which] += amount;
    unlock();
}

void flag(uint64_t flags) {
    if (!enter(recording)) return;
    call->flags |= flags;
    unlock();
}

static void use_device(handle device) {
    if (device == timer_device && device_count) return;
    bool is_timers = device == timer_device;
    for (handle parent; ASK(GetDeviceInfo, device, CL_DEVICE_PARENT_DEVICE, parent) && parent;)
        is_timers |= (device = parent) == timer_device;
    if (timer_queue && !is_timers) call->other_device = (uintptr_t)device;
    for (size_t i = 0; i < device_count; i++)
        if (devices[i] == device) return;
    *APPEND(devices, device_count) = device;
    if (folder) files_note_device(device);
}

static Object *use_queue(handle queue) {
    Object *object = queue_object(queue);
    if (object->call != recording) {
        object->call = recording;
        object->number = queue == timer_queue ? 0 : (uint32_t)queue_count;
        if (queue != timer_queue) APPEND(queues, queue_count)->queue = queue;
        if (!(object->queue.properties & CL_QUEUE_PROFILING_ENABLE)) call->flags |= NO_PROFILING;
        use_device(object->queue.device);
    }
    queues[object->number].released = false;
    return object;
}

void queue_released(handle queue) {
    lock();
    Object *object = find(queue, QUEUE);
    if (object && queue != timer_queue && object->call == last_call && object->number < queue_count)
        queues[object->number].released = true;
    unlock();
}

/* Makes sure that the command gets an event. True if its hook should add to the digests. */
bool before(Command *c, handle queue, cl_uint wait_count, const handle *wait_list, handle **event) {
    if (!(c->call = recording)) return false;
    if (!*event) *event = &c->own_event;
    c->queue = queue, c->event = *event, c->wait_count = wait_count, c->wait_list = wait_list;
    if (folder || !enter(c->call)) return false;
    digest_command(c, queue_object(queue));
    bool digesting = !(call->flags & NO_SEQUENCE);
    unlock();
    return digesting;
}

static void count_transfer(const Command *c) {
    size_t bytes = c->region ? c->region[0] * c->region[1] * c->region[2] : c->bytes, element = 1;
    if (c->image && !ASK(GetImageInfo, c->image, CL_IMAGE_ELEMENT_SIZE, element))
        call->flags |= UNKNOWN_DIRECTION;
    if (c->direction & TO_DEVICE) call->counts[BYTES_TO_DEVICE] += bytes * element;
    if (c->direction & FROM_DEVICE) call->counts[BYTES_FROM_DEVICE] += bytes * element;
    if (c->direction & ON_DEVICE) call->counts[BYTES_ON_DEVICE] += bytes * element;
    if (c->direction & SOMEWHERE) call->flags |= UNKNOWN_DIRECTION;
    call->counts[TRANSFERS]++;
    call->counts[WAITS] += c->blocking;
    Object *event = remember(*c->event, EVENT);
    event->call = c->call;
    event->waited_for = c->blocking;
}

/* Records the command if the driver took it, and gives `status` back. */
cl_int after(Command *c, cl_int status) {
    if (!c->call || status != CL_SUCCESS || !*c->event) return status;
    handle event = *c->event, replaced = NULL;
    if (!c->own_event) DRIVER(event, RetainEvent)(event);
    bool logged = false;
    if (enter(c->call)) {
        Object *queue = use_queue(c->queue);
        Record record = {.what = c->what, .queue = queue->number, .status = CL_RUNNING};
        record.event = event;
        forget(event);
        if (c->kernel) {
            uint32_t slot = slot_of(c, queue->queue.device, &replaced);
            record.what += slot;
            digest_kernel(clperf_launched(slot)->identity);
            for (cl_uint i = 0; i < c->dimensions; i++) record.empty |= !c->global || !c->global[i];
            call->counts[LAUNCHES]++;
        } else if (c->direction) {
            count_transfer(c);
        }
        logged = !(call->flags & LOG_FULL) && log_append(record);
        if (logged) call->commands++;
        else call->flags |= LOG_FULL;
        unlock();
    }
    if (!logged) DRIVER(event, ReleaseEvent)(event);
    if (replaced) DRIVER(replaced, ReleaseProgram)(replaced);
    if (c->blocking) host_waited();
    log_retire_if_due();
    return status;
}

static void drop_marker(void) {
    if (timer_marker) DRIVER(timer_marker, ReleaseEvent)(timer_marker);
    timer_marker = NULL;
}

/* Starts a measurement. Without a queue, every device is recorded alike. */
EXPORT void clperf_enter(handle queue) {
    lock();
    timer_queue = queue;
    timer_device = queue ? queue_object(queue)->queue.device : NULL;
    unlock();
}

EXPORT void clperf_begin(int inspect) {
    drop_marker();
    lock();
    call = APPEND(calls, call_count);
    *call = (Call){.flags = inspect ? INSPECTED : NO_INPUTS};
    queue_count = 0;
    if (timer_queue) *APPEND(queues, queue_count) = (Used){timer_queue, false};
    user_events_before = user_events;
    digest_begin();
    log_postpone_retiring();
    recording = ++last_call;
    unlock();
}

static void end_call(void) {
    lock();
    recording = 0;
    unlock();
}

/* A whole test may leave commands behind a user event that it never sets. */
static bool may_never_finish(void) { return !timer_queue && user_events > user_events_before; }

static void flush_queues(void) {
    for (size_t i = 0; i < queue_count; i++)
        if (!queues[i].released) DRIVER(queues[i].queue, Flush)(queues[i].queue);
}

EXPORT int clperf_is_done(void) {
    end_call();
    handle queue = timer_queue;
    if (queue && !timer_marker) { /* for commands from before the call */
        if (DRIVER(queue, EnqueueMarkerWithWaitList))
            DRIVER(queue, EnqueueMarkerWithWaitList)(queue, 0, NULL, &timer_marker);
        else
            DRIVER(queue, EnqueueMarker)(queue, &timer_marker);
    }
    flush_queues();
    cl_int status = CL_COMPLETE;
    if (timer_marker && ASK(GetEventInfo, timer_marker, CL_EVENT_COMMAND_EXECUTION_STATUS, status) &&
        status > CL_COMPLETE)
        return false;
    return may_never_finish() || log_is_finished();
}

EXPORT void clperf_wait(void) {
    end_call();
    if (queue_count > 1) flush_queues(); /* one may wait for another's events */
    bool any_released = false;
    for (size_t i = 0; i < queue_count && !may_never_finish(); i++) {
        any_released |= queues[i].released;
        cl_int status = queues[i].released ? 0 : DRIVER(queues[i].queue, Finish)(queues[i].queue);
        if (status && call && !call->status) call->status = status;
    }
    if (any_released) log_wait();
    queue_count = 0;
    waited_count = call_count;
}

/* Ends the log, and gives the calls that were waited for. They are valid until the next begins. */
EXPORT size_t clperf_read(const Call **read) {
    end_call();
    drop_marker();
    log_clear();
    size_t waited = waited_count;
    *read = calls;
    call = NULL;
    call_count = waited_count = queue_count = 0;
    return waited;
}

/* A device that ran commands, or NULL after the last. */
EXPORT handle clperf_device(size_t index) { return index < device_count ? devices[index] : NULL; }

/* Ends a measurement that has been read. */
EXPORT void clperf_exit(void) {
    kernels_clear();
    device_count = 0;
    timer_queue = timer_device = NULL;
}

/* A recorded program is one call. This starts it, and starts another in a forked child. */
void call_forget(void) {
    call = NULL;
    queue_count = device_count = 0;
    recording = ++last_call;
}
