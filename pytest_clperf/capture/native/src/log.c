/* The log of commands. A record holds its event until it is retired, which reads the timestamps. */
#include "recorder.h"

#include <sys/mman.h>
#include <time.h>

enum { CHUNK_RECORDS = 16384, CHUNK_SIZE = CHUNK_RECORDS * sizeof(Record), RETIRE_EVERY = 1024 };

static Record **chunks; /* a chunk never moves, so records can be retired without the lock */
static size_t chunk_count, length;
static Record *first_live, **last_link = &first_live;
static atomic_size_t live, due = RETIRE_EVERY;
static pthread_mutex_t retiring = PTHREAD_MUTEX_INITIALIZER; /* taken before the lock */

#define AS_STRING(name) #name " "
EXPORT const char *const clperf_transfer_names = TRANSFER_NAMES(AS_STRING);
EXPORT const size_t clperf_chunk_records = CHUNK_RECORDS;
EXPORT const Record *clperf_chunk(size_t index) { return chunks[index]; }

static bool add_chunk(void) {
    Record *chunk = program_folder
                        ? map_file(program_stem, "log", (chunk_count + 1) * CHUNK_SIZE, CHUNK_SIZE)
                        : resized(NULL, CHUNK_SIZE);
    if (!chunk) return false;
    /* The file keeps the records, so the program need not have them in memory. */
    if (program_folder && chunk_count > 1)
        madvise(chunks[chunk_count - 2], CHUNK_SIZE, MADV_DONTNEED);
    *APPEND(chunks, chunk_count) = chunk;
    return true;
}

/* Takes over a reference to the record's event. Needs the lock. */
Record *log_append(Record record) {
    if (length == chunk_count * CHUNK_RECORDS && !add_chunk()) call->flags |= LOG_FULL;
    if (call->flags & LOG_FULL) return NULL;
    Record *place = &chunks[length / CHUNK_RECORDS][length % CHUNK_RECORDS];
    *place = record;
    *last_link = place;
    last_link = &place->next;
    length++, call->commands++;
    live++;
    return place;
}

static cl_int status_of(handle event) {
    cl_int status = CL_RUNNING;
    cl_int error = DRIVER(event, GetEventInfo)(
        event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
    return error ? error : status;
}

bool log_has_ended(const Record *record) {
    pthread_mutex_lock(&retiring);
    bool ended = record->status <= CL_COMPLETE || status_of(record->event) <= CL_COMPLETE;
    pthread_mutex_unlock(&retiring);
    return ended;
}

/* False unless its command has ended well. */
bool log_wait_for(const Record *record) {
    pthread_mutex_lock(&retiring);
    handle event = record->status > CL_COMPLETE ? record->event : NULL;
    if (event) DRIVER(event, RetainEvent)(event);
    pthread_mutex_unlock(&retiring);
    if (!event) return false;
    cl_int status = DRIVER(event, WaitForEvents)(1, &event);
    DRIVER(event, ReleaseEvent)(event);
    return !status;
}

static uint64_t time_of(handle event, cl_uint name) {
    uint64_t time;
    return ASK(GetEventProfilingInfo, event, name, time) ? time : 0;
}

static bool retire(Record *record) {
    enum { START = 2, END };
    handle event = record->event, opening = record->opening;
    cl_int status = status_of(event);
    if (status > CL_COMPLETE) return false;
    uint64_t *times = record->times;
    for (cl_uint i = 0; i <= END; i++)
        times[i] = status ? 0 : time_of(event, CL_PROFILING_COMMAND_QUEUED + i);
    if (record->has_children && !status) { /* END leaves out what a kernel enqueued on the device */
        uint64_t complete = time_of(event, CL_PROFILING_COMMAND_COMPLETE);
        if (complete > times[END]) times[END] = complete;
    }
    if (record->untimed) { /* the END before them, and the QUEUED and START after them */
        times[1] = times[0];
        times[0] = time_of(opening, CL_PROFILING_COMMAND_QUEUED + END);
    } else if (opening) {
        for (cl_uint i = 0; i <= START && !status; i++)
            times[i] = time_of(opening, CL_PROFILING_COMMAND_QUEUED + (i == START ? END : i));
    }
    if (opening) DRIVER(opening, ReleaseEvent)(opening);
    record->status = status;
    DRIVER(event, ReleaseEvent)(event);
    live--;
    return true;
}

/* Takes the live records out of the list, which other threads go on adding to. */
static Record *detach(Record ***end) {
    lock();
    Record *first = first_live;
    *end = last_link;
    first_live = NULL;
    last_link = &first_live;
    unlock();
    return first;
}

static void attach(Record *first, Record **end) {
    if (!first) return;
    lock();
    if (!(*end = first_live)) last_link = end;
    first_live = first;
    unlock();
}

/* Oldest first, until `patience` records have turned out unfinished. */
static void retire_some(size_t patience) {
    Record **end, *first = detach(&end), **link = &first;
    while (*link && patience) {
        if (retire(*link)) {
            *link = (*link)->next;
        } else {
            link = &(*link)->next;
            patience--;
        }
    }
    attach(first, *link ? end : link);
}

/* Gives up after a while: this thread may be in a callback that the retiring one waits for. */
static bool take_turn(void) {
    if (!pthread_mutex_trylock(&retiring)) return true;
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    if ((limit.tv_nsec += 200000000) >= 1000000000) limit.tv_sec++, limit.tv_nsec -= 1000000000;
    return !pthread_mutex_timedlock(&retiring, &limit);
}

/* Gives the number that are left. */
size_t log_retire(size_t patience) {
    if (live && take_turn()) {
        retire_some(patience);
        pthread_mutex_unlock(&retiring);
    }
    return live;
}

/* A program may end at any moment after it has seen a command end, so the times are saved then. */
void host_waited(void) {
    if (program_folder) log_retire(RETIRE_EVERY / 8);
}

void log_postpone_retiring(void) { due = live + RETIRE_EVERY; }

/* The patience is less than the commands between two turns, so the cost for each is constant. */
void log_retire_if_due(void) {
    if (live < due || pthread_mutex_trylock(&retiring)) return;
    retire_some(RETIRE_EVERY / 8);
    log_postpone_retiring();
    pthread_mutex_unlock(&retiring);
}

bool log_holds(handle event) {
    if (!live || !take_turn()) return false;
    lock();
    const Record *record = first_live;
    while (record && record->event != event) record = record->next;
    unlock();
    pthread_mutex_unlock(&retiring);
    return record != NULL;
}

/* Waits for the commands that are in the log now, with no lock held. */
void log_wait(void) {
    handle *events = NULL;
    size_t event_count = 0;
    pthread_mutex_lock(&retiring);
    lock();
    for (const Record *record = first_live; record; record = record->next)
        DRIVER(record->event, RetainEvent)(*APPEND(events, event_count) = record->event);
    unlock();
    pthread_mutex_unlock(&retiring);
    for (size_t i = 0; i < event_count; i++) {
        DRIVER(events[i], WaitForEvents)(1, &events[i]);
        DRIVER(events[i], ReleaseEvent)(events[i]);
    }
    free(events);
}

/* Retires what has ended. Whoever reads the other records takes over their events. */
void log_clear(void) {
    pthread_mutex_lock(&retiring);
    retire_some(SIZE_MAX);
    Record **end;
    for (Record *record = detach(&end); record; record = record->next)
        if (record->opening) DRIVER(record->opening, ReleaseEvent)(record->opening);
    lock();
    size_t needed = length / CHUNK_RECORDS + 1;
    while (chunk_count > needed) free(chunks[--chunk_count]);
    live = length = 0;
    unlock();
    pthread_mutex_unlock(&retiring);
}

/* After a fork, the records and their events are the parent's. */
void log_forget(void) {
    retiring = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    live = length = chunk_count = 0;
    first_live = NULL;
    last_link = &first_live;
}
