/* Time only a sample of a program's launches, where an event costs more than a launch.

   The launches that get no event form stretches. Each stretch lies between two timed commands of one
   in-order queue, whose times bound its own, so that a long launch cannot hide in it. estimates.py
   reads those bounds. A stretch ends before any other command and any wait. It also ends when the
   host pauses, since the device's idle time would otherwise look like a long launch's. */
#include "recorder.h"

#include <unistd.h>

enum { TIMED_IN_A_ROW = 4, ONE_IN = 64, LONGEST_NS = 500000, PAUSE_US = 1000, IDLE_PAUSES = 100 };

uint64_t sample_from;

/* Taken before the lock. It is held while a launch is enqueued, which keeps the stretch in order. */
static pthread_mutex_t turn = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static handle queue, opening; /* `opening` is the event of the launch before the stretch */
static uint64_t in_a_row, opened_at, draws;
static Record *stretch; /* one for each kernel */
static size_t stretch_count;
static bool is_watched;

static void end_stretch(handle closing) {
    if (closing && enter(recording)) {
        for (Record *record = stretch; record < stretch + stretch_count; record++) {
            record->opening = opening, record->event = closing;
            if (!log_append(*record)) break;
            DRIVER(opening, RetainEvent)(opening), DRIVER(closing, RetainEvent)(closing);
        }
        unlock();
    }
    stretch_count = 0;
    if (opening) DRIVER(opening, ReleaseEvent)(opening);
    opening = NULL;
}

void sampling_interrupt(void) {
    if (!sample_from) return;
    pthread_mutex_lock(&turn);
    handle marker = NULL;
    if (stretch_count && !DRIVER(queue, EnqueueMarkerWithWaitList)(queue, 0, NULL, &marker))
        DRIVER(queue, Flush)(queue);
    end_stretch(marker);
    if (marker) DRIVER(marker, ReleaseEvent)(marker);
    in_a_row = 0;
    pthread_mutex_unlock(&turn);
}

static void *watch_for_pauses(void *unused) {
    uint64_t seen = 0;
    for (int idle = 0; idle < IDLE_PAUSES;) {
        usleep(PAUSE_US);
        if (pthread_mutex_trylock(&turn)) continue; /* the host is in a launch */
        idle = seen == draws ? idle + 1 : 0;
        seen = draws;
        if (idle && stretch_count) sampling_interrupt();
        is_watched = idle < IDLE_PAUSES;
        pthread_mutex_unlock(&turn);
    }
    return unused;
}

/* For a launch that needs no event. The draws are scattered, so that they follow no period. */
Role sampling_choose(handle its_queue, bool has_sample) {
    pthread_mutex_lock(&turn);
    if (its_queue != queue) sampling_interrupt(), queue = its_queue;
    if (++in_a_row < TIMED_IN_A_ROW) {
        pthread_mutex_unlock(&turn);
        return TIMED;
    }
    if (!has_sample) return DRAWN;
    if (!opening || monotonic_ns() - opened_at > LONGEST_NS || !(is_watched = is_watched || start_thread(watch_for_pauses)))
        return BOUND;
    return mix(0, ++draws) % ONE_IN ? UNTIMED : DRAWN;
}

/* Needs the lock. */
void sampling_count(Record launch) {
    size_t i = 0;
    while (i < stretch_count && stretch[i].what != launch.what) i++;
    if (i == stretch_count) *APPEND(stretch, stretch_count) = launch;
    stretch[i].untimed++;
    call->untimed++;
}

/* Follows each choice other than TIMED. `event` is NULL unless the launch was enqueued and timed. */
void sampling_done(handle event) {
    if (event) {
        end_stretch(event);
        DRIVER(event, RetainEvent)(opening = event);
        opened_at = monotonic_ns();
    }
    pthread_mutex_unlock(&turn);
}

/* After a fork, the stretch is the parent's. */
void sampling_forget(void) {
    turn = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    opening = NULL, in_a_row = stretch_count = 0, is_watched = false;
}
