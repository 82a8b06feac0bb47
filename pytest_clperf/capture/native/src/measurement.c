/* Begin and end the calls of a measurement in this process, for recorder.py. */
#include "recorder.h"

static Call *calls; /* those that have not been read */
static size_t call_count, waited_count;
static long user_events_before;

/* Starts a measurement. Without a queue, every device is recorded alike. */
EXPORT void clperf_enter(handle queue) {
    lock();
    timer_queue = queue;
    commands_are_ours();
    timer_device = queue ? queue_object(queue)->queue.device : NULL;
    unlock();
}

/* Up to `inspect` bytes of the call's inputs are read for its digest. Given a folder, it keeps its
   launches there. */
EXPORT void clperf_begin(int inspect, const char *keep_in) {
    lock();
    *APPEND(calls, call_count) = (Call){.flags = inspect ? 0 : NO_INPUTS};
    inspecting = inspect;
    queues_begin();
    user_events_before = user_events;
    digest_begin((size_t)inspect);
    log_postpone_retiring();
    call_start(&calls[call_count - 1]);
    if (keep_in) keep_begin(keep_in);
    unlock();
}

static void end_call(void) {
    lock();
    recording = 0;
    unlock();
}

/* A whole test may leave commands behind a user event that it never sets. */
static bool may_never_finish(void) { return !timer_queue && user_events > user_events_before; }

EXPORT int clperf_is_done(void) {
    end_call();
    on_queues(at_Flush);
    return may_never_finish() || !log_retire(1);
}

EXPORT void clperf_wait(void) {
    end_call();
    if (has_several_queues()) on_queues(at_Flush); /* one may wait for another's events */
    if (!may_never_finish() && !wait_for_last_command() && !(on_queues(at_Finish) && last_commands_ended()))
        log_wait();
    waited_count = call_count;
    lock();
    if (with_fault(CL_SUCCESS) && call_count) calls[call_count - 1].flags |= KERNEL_FAULT;
    queues_end();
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
    call_count = waited_count = 0;
    queues_end();
    unlock();
    return length;
}

/* Ends a measurement that has been read. */
EXPORT void clperf_exit(void) {
    clperf_enter(NULL);
    lock();
    kernels_clear();
    unlock();
}
