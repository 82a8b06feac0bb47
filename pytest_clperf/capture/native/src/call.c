/* Begin and end calls, and record the commands in between. */
#include "recorder.h"

#define AS_STRING(name) #name " "
EXPORT const char *const clperf_transfer_names = TRANSFER_NAMES(AS_STRING);

_Atomic uint64_t recording;
Call *call;

static uint64_t last_call;
static Call *calls; /* those that have not been read */
static size_t call_count, waited_count;
static handle timer_queue, timer_device;
static long user_events_before;

typedef struct {
    handle queue;
    bool released; /* since its last command, so that it may no longer exist */
    const Record *last;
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
        call->queues++;
        object->number = queue == timer_queue ? 0 : (uint32_t)queue_count;
        if (queue != timer_queue) *APPEND(queues, queue_count) = (Used){.queue = queue};
        if (!(object->queue.properties & CL_QUEUE_PROFILING_ENABLE)) call->flags |= NO_PROFILING;
        use_device(object->queue.device);
    }
    queues[object->number].released = false;
    return object;
}

void queue_released(handle queue) {
    lock();
    Object *object = find(queue, QUEUE);
    bool is_used = object && queue != timer_queue && object->call == last_call &&
                   object->number < queue_count;
    if (is_used) queues[object->number].released = true;
    unlock();
    /* The specification has a release flush, and the recorder cannot flush the queue afterwards. */
    if (is_used && !folder) DRIVER(queue, Flush)(queue);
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
    event->transfer.waited_for = c->blocking;
    (void)ASK(GetEventInfo, *c->event, CL_EVENT_COMMAND_TYPE, event->transfer.type);
}

static void note_if_empty(const Command *c, uint32_t what) {
    size_t size[3] = {1, 1, 1};
    for (cl_uint i = 0; i < c->dimensions; i++) size[i] = c->global ? c->global[i] : 0;
    if (size[0] && size[1] && size[2]) return;
    call->empty = what, call->empty_dimensions = c->dimensions;
    for (int i = 0; i < 3; i++) call->empty_size[i] = size[i];
}

/* Records the command if the driver took it, and gives `status` back. */
cl_int after(Command *c, cl_int status) {
    if (!c->call || status != CL_SUCCESS || !*c->event) return status;
    handle event = *c->event, replaced = NULL;
    if (!c->own_event) DRIVER(event, RetainEvent)(event);
    const Record *logged = NULL;
    if (enter(c->call)) {
        Object *queue = use_queue(c->queue);
        Record record = {.what = c->what, .queue = queue->number, .status = CL_RUNNING};
        record.event = event;
        if (c->kernel) {
            uint32_t slot = slot_of(c, queue->queue.device, &replaced);
            record.what += slot;
            digest_kernel(clperf_launched(slot)->identity);
            note_if_empty(c, record.what);
            call->counts[LAUNCHES]++;
        } else if (c->direction) {
            count_transfer(c);
        }
        if (!(call->flags & LOG_FULL)) logged = log_append(record);
        if (logged) call->commands++, queues[queue->number].last = logged;
        else call->flags |= LOG_FULL;
        unlock();
    }
    if (!logged) DRIVER(event, ReleaseEvent)(event);
    if (replaced) DRIVER(replaced, ReleaseProgram)(replaced);
    if (c->blocking) host_waited();
    log_retire_if_due();
    return status;
}

/* Starts a measurement. Without a queue, every device is recorded alike. */
EXPORT void clperf_enter(handle queue) {
    lock();
    timer_queue = queue;
    timer_device = queue ? queue_object(queue)->queue.device : NULL;
    unlock();
}

/* Up to `inspect` bytes of the call's inputs are read for its digest. */
EXPORT void clperf_begin(int inspect) {
    lock();
    call = APPEND(calls, call_count);
    *call = (Call){.flags = inspect ? 0 : NO_INPUTS};
    queue_count = 0;
    if (timer_queue) *APPEND(queues, queue_count) = (Used){.queue = timer_queue};
    user_events_before = user_events;
    digest_begin((size_t)inspect);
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

/* Calls Flush or Finish on the call's queues. False if one of them may no longer exist. */
static bool on_queues(size_t function) {
    bool whole = true;
    for (size_t i = 0; i < queue_count; i++) {
        handle queue = queues[i].queue;
        if (queue != timer_queue) { /* another thread may release it at any moment */
            lock();
            if (queues[i].released) queue = NULL;
            else DRIVER(queue, RetainCommandQueue)(queue);
            unlock();
        }
        whole &= queue != NULL;
        if (!queue) continue;
        cl_int status = ((__typeof__(&Finish))driver_of(queue)[function])(queue);
        if (status && call && !call->status) call->status = status;
        if (queue != timer_queue) DRIVER(queue, ReleaseCommandQueue)(queue);
    }
    return whole;
}

EXPORT int clperf_is_done(void) {
    end_call();
    on_queues(at_Flush);
    return may_never_finish() || !log_retire(1);
}

/* On rusticl 22, clFinish does not wait for commands that were flushed before. */
static bool last_commands_ended(void) {
    for (size_t i = 0; i < queue_count; i++)
        if (queues[i].last && !log_has_ended(queues[i].last)) return false;
    return true;
}

EXPORT void clperf_wait(void) {
    end_call();
    if (queue_count > 1) on_queues(at_Flush); /* one may wait for another's events */
    if (!may_never_finish() && !(on_queues(at_Finish) && last_commands_ended())) log_wait();
    waited_count = call_count;
    lock();
    queue_count = 0;
    unlock();
}

/* Ends the log, and gives its calls, of which the first `waited` are whole. They and their records
   are valid until the next call begins. */
EXPORT size_t clperf_read(const Call **read, size_t *waited) {
    end_call();
    on_queues(at_Flush);
    /* A driver may mark a queue's last command complete before the earlier ones. */
    if (waited_count == call_count && !user_events && log_retire(SIZE_MAX)) log_wait();
    log_clear();
    lock();
    size_t length = call_count;
    *read = calls, *waited = waited_count;
    call = NULL;
    call_count = waited_count = queue_count = 0;
    unlock();
    return length;
}

/* A device that ran commands, or NULL after the last. */
EXPORT handle clperf_device(size_t index) { return index < device_count ? devices[index] : NULL; }

/* Ends a measurement that has been read. */
EXPORT void clperf_exit(void) {
    clperf_enter(NULL);
    kernels_clear();
    device_count = 0;
}

/* A recorded program is one call. This starts it, and starts another in a forked child. */
void call_forget(void) {
    call = NULL;
    queue_count = device_count = 0;
    recording = ++last_call;
}
