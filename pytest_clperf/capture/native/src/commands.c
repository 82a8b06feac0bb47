/* Record a command on its way through a hook, and keep track of the queues that a call uses. */
#include "recorder.h"

#include <sys/mman.h>

handle timer_queue, timer_device;

typedef struct {
    handle queue;
    bool released; /* since its last command, so that it may no longer exist */
    bool has_children;
    const Record *last;
} Used;
static Used *queues; /* of the current call, by number */
static size_t queue_count;
static atomic_bool has_unlogged; /* whether the call has enqueued something that has no record */

/* A forked child has a copy of the log that nobody reads. It says so in a page that is shared. */
static bool is_forked;
static _Atomic uint64_t *forked_commands;

static void in_child(void) { is_forked = !program_folder && forked_commands; }

__attribute__((constructor)) static void watch_forks(void) {
    void *page = mmap(NULL, sizeof *forked_commands, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page != MAP_FAILED) forked_commands = page;
    pthread_atfork(NULL, NULL, in_child);
}

/* Between two calls of a measurement, only the thread that measures has a reason to enqueue. */
static _Atomic pthread_t measurer;
static _Atomic uint64_t stray_commands;

void commands_are_ours(void) { is_forked = false, measurer = timer_queue ? pthread_self() : 0; }
EXPORT uint64_t clperf_stray_commands(void) { return stray_commands; }
EXPORT uint64_t clperf_forked_commands(void) { return forked_commands ? *forked_commands : 0; }

static void describe_queue(Object *object) {
    (void)ASK(GetCommandQueueInfo, object->key, CL_QUEUE_DEVICE, object->queue.device);
    (void)ASK(GetCommandQueueInfo, object->key, CL_QUEUE_PROPERTIES, object->queue.properties);
    (void)ASK(GetCommandQueueInfo, object->key, CL_QUEUE_CONTEXT, object->queue.context);
}

/* Also for a queue that was made past the hooks, perhaps at the address of a released one. */
Object *queue_object(handle queue) {
    Object *object = find(queue, QUEUE);
    if (object && !object->holds) forget(object);
    object = find_or_adopt(queue, QUEUE);
    if (!object->queue.device) describe_queue(object);
    return object;
}

static bool may_have_children(const Object *queue) {
    const Object *context = parent_of(queue);
    cl_uint most = 0;
    if (context) return context->context.has_device_queue;
    return ASK(GetDeviceInfo, queue->queue.device, CL_DEVICE_MAX_ON_DEVICE_QUEUES, most) && most;
}

static Object *use_queue(handle queue) {
    Object *object = queue_object(queue);
    if (object->call != recording) {
        object->call = recording;
        call->queues++;
        object->number = queue == timer_queue ? 0 : (uint32_t)queue_count;
        if (queue != timer_queue) *APPEND(queues, queue_count) = (Used){.queue = queue};
        if (!object->parent) queues[object->number].has_children = may_have_children(object);
        if (!(object->queue.properties & CL_QUEUE_PROFILING_ENABLE)) call->flags |= NO_PROFILING;
        handle device = object->queue.device;
        bool is_timers = device == timer_device;
        for (handle parent; ASK(GetDeviceInfo, device, CL_DEVICE_PARENT_DEVICE, parent) && parent;)
            is_timers |= (device = parent) == timer_device;
        if (timer_queue && !is_timers) call->other_device = (uintptr_t)device;
        use_device(device);
    }
    queues[object->number].released = false;
    return object;
}

/* The specification has a release flush, and the recorder cannot flush the queue afterwards. */
bool queue_released(handle queue, Object *object) {
    bool is_used = object && queue != timer_queue && object->number < queue_count &&
                   queues[object->number].queue == queue;
    if (is_used) queues[object->number].released = true;
    return is_used && !program_folder;
}

/* These two need the lock. */
void queues_end(void) { queue_count = 0; }

void queues_begin(void) {
    queue_count = 0;
    has_unlogged = false;
    if (timer_queue) *APPEND(queues, queue_count) = (Used){.queue = timer_queue};
}

bool has_several_queues(void) { return queue_count > 1; }

/* Calls Flush or Finish on the call's queues. False if one of them may no longer exist. */
bool on_queues(size_t function) {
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

/* This is quicker than clFinish. False where it does not stand for all of the call's work. A call
   that has a sequence is known in full, and was made by one thread on one in-order queue. */
bool wait_for_last_command(void) {
    lock();
    bool is_last = timer_queue && queue_count == 1 && !has_unlogged && call && !(call->flags & NO_SEQUENCE);
    const Record *last = is_last ? queues[0].last : NULL;
    unlock();
    return last && log_wait_for(last);
}

/* On rusticl 22, clFinish does not wait for commands that were flushed before. */
bool last_commands_ended(void) {
    for (size_t i = 0; i < queue_count; i++)
        if (queues[i].last && !log_has_ended(queues[i].last)) return false;
    return true;
}

/* Only a map that invalidates its region saves the copy to the host. Drivers take a map without
   flags as one for both reading and writing. */
unsigned direction_of_map(cl_flags flags) {
    if (flags == CL_MAP_WRITE_INVALIDATE_REGION) return TO_DEVICE;
    return flags == CL_MAP_READ ? FROM_DEVICE : FROM_DEVICE | TO_DEVICE;
}

unsigned direction_of_migration(cl_flags flags) {
    if (flags & CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED) return 0;
    return flags & CL_MIGRATE_MEM_OBJECT_HOST ? FROM_DEVICE : TO_DEVICE;
}

void before_unlogged(void) {
    has_unlogged = true;
    sampling_interrupt();
}

/* Whether only its own queue's earlier commands can delay a launch. Needs the lock. */
static bool runs_in_turn(const Command *c) {
    const Object *queue = find(c->queue, QUEUE);
    cl_flags both = CL_QUEUE_OUT_OF_ORDER | CL_QUEUE_PROFILING_ENABLE;
    if (c->wait_count || user_events || !queue || (queue->queue.properties & both) != CL_QUEUE_PROFILING_ENABLE)
        return false;
    for (size_t i = 0; i < queue_count; i++)
        if (queues[i].queue != c->queue && queues[i].last && queues[i].last->status > CL_COMPLETE)
            return false;
    return true;
}

static Role role_of(const Command *c, bool wants_event) {
    enum { REPEATS = 100, MOST_QUEUES = 64 };
    bool may_skip = false, has_sample = false;
    if (c->kernel && !wants_event && enter(c->call)) {
        const Object *kernel = find(c->kernel, KERNEL);
        may_skip = call->counts[LAUNCHES] >= sample_from && kernel && kernel->kernel.launches >= REPEATS &&
                   queue_count <= MOST_QUEUES && runs_in_turn(c);
        has_sample = may_skip && kernel->kernel.has_sample;
        unlock();
    }
    if (may_skip) return sampling_choose(c->queue, has_sample);
    sampling_interrupt();
    return TIMED;
}

/* Makes sure that a command that is timed gets an event, and adds it to the digests. */
void before(Command *c, handle queue, cl_uint wait_count, const handle *wait_list, handle **event) {
    if (is_forked) ++*forked_commands;
    else if (!(c->call = queue ? recording : 0)) stray_commands += measurer && measurer != pthread_self();
    c->queue = queue, c->wait_count = wait_count, c->wait_list = wait_list;
    if (!c->call) return;
    if (sample_from) c->role = role_of(c, *event != NULL);
    if (!*event && c->role != UNTIMED) *event = &c->own_event;
    c->event = *event;
    if (keeping == c->call) {
        LOCKED(queue_object(queue));
        keep_command(c);
    }
    if (program_folder || !enter(c->call)) return;
    digest_command(c, queue_object(queue));
    unlock();
}

static void count_transfer(const Command *c) {
    size_t bytes = c->region ? c->region[0] * c->region[1] * c->region[2] : c->bytes, element = 1;
    if (c->image && !ASK(GetImageInfo, c->image, CL_IMAGE_ELEMENT_SIZE, element))
        call->flags |= UNKNOWN_DIRECTION;
    if (c->direction & TO_DEVICE) call->counts[BYTES_TO_DEVICE] += bytes * element;
    if (c->direction & FROM_DEVICE) call->counts[BYTES_FROM_DEVICE] += bytes * element;
    if (c->direction & ON_DEVICE) call->counts[BYTES_ON_DEVICE] += bytes * element;
    if (c->direction & ON_DEVICE && (c->what == fill_buffer || c->what == fill_image || c->what == svm_memfill))
        call->filled_bytes += bytes * element;
    if (c->direction & SOMEWHERE) call->flags |= UNKNOWN_DIRECTION;
    call->counts[TRANSFERS]++;
    call->counts[WAITS] += c->blocking;
    Object *event = find_or_adopt(*c->event, EVENT);
    event->call = c->call;
    event->transfer.waited_for = c->blocking;
    (void)ASK(GetEventInfo, *c->event, CL_EVENT_COMMAND_TYPE, event->transfer.type);
}

static void count_launch(const Command *c, const Object *queue, Record *record) {
    uint64_t identity;
    record->what += slot_of(c, queue, &identity);
    record->has_children = queue->parent ? may_have_children(queue) : queues[queue->number].has_children;
    call->sequence = mix(call->sequence, identity);
    call->counts[LAUNCHES]++;
    Object *kernel = find(c->kernel, KERNEL);
    kernel->kernel.launches++;
    kernel->kernel.has_sample |= record->is_drawn = c->role == DRAWN;
    size_t size[3] = {1, 1, 1};
    for (cl_uint i = 0; i < c->dimensions; i++) size[i] = c->global ? c->global[i] : 0;
    if (size[0] && size[1] && size[2]) return;
    call->empty = record->what, call->empty_dimensions = c->dimensions;
    for (int i = 0; i < 3; i++) call->empty_size[i] = size[i];
}

/* Whether the log has taken over the command's event. */
static bool record_command(const Command *c) {
    if (!enter(c->call)) return false;
    Object *queue = use_queue(c->queue);
    Record record = {.what = c->what, .queue = queue->number, .status = CL_RUNNING};
    const Record *logged = NULL;
    if (c->kernel) count_launch(c, queue, &record);
    else if (c->direction) count_transfer(c);
    if (c->role == UNTIMED) {
        sampling_count(record);
    } else {
        record.event = *c->event, record.opening = c->opening;
        if ((logged = log_append(record))) queues[record.queue].last = logged;
    }
    unlock();
    return logged != NULL;
}

/* Records the command if the driver took it, and gives `status` back. */
cl_int after(Command *c, cl_int status) {
    if (status != CL_SUCCESS && c->kept) keep_withdraw(c);
    bool logged = false;
    handle event = c->event && status == CL_SUCCESS ? *c->event : NULL;
    if (c->role == UNTIMED && status == CL_SUCCESS) record_command(c);
    if (c->role != TIMED) sampling_done(event);
    if (event) {
        if (!c->own_event) DRIVER(event, RetainEvent)(event);
        logged = record_command(c);
        if (!logged) DRIVER(event, ReleaseEvent)(event);
        if (c->blocking) host_waited();
        log_retire_if_due();
    }
    if (c->opening && !logged) DRIVER(c->opening, ReleaseEvent)(c->opening);
    return c->blocking && c->what != map_buffer && c->what != map_image ? with_fault(status) : status;
}
