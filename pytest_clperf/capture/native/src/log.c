/* The log of commands. A record holds its event until it is retired, which reads the timestamps. */
#include "recorder.h"

#include <sys/mman.h>

enum { CHUNK_RECORDS = 16384, CHUNK_SIZE = CHUNK_RECORDS * sizeof(Record), RETIRE_EVERY = 1024 };

static Record **chunks; /* a chunk never moves, so records can be retired without the lock */
static size_t chunk_count, length;
static Record *first_live, **last_link = &first_live;
static atomic_size_t live, due = RETIRE_EVERY;
static pthread_mutex_t retiring = PTHREAD_MUTEX_INITIALIZER; /* taken before the lock */

EXPORT const size_t clperf_chunk_records = CHUNK_RECORDS;
EXPORT const Record *clperf_chunk(size_t index) { return chunks[index]; }

static bool add_chunk(void) {
    Record *chunk = folder ? files_map((chunk_count + 1) * CHUNK_SIZE, CHUNK_SIZE)
                           : resized(NULL, CHUNK_SIZE);
    if (!chunk) return false;
    /* The file keeps the records, so the program need not have them in memory. */
    if (folder && chunk_count > 1) madvise(chunks[chunk_count - 2], CHUNK_SIZE, MADV_DONTNEED);
    *APPEND(chunks, chunk_count) = chunk;
    return true;
}

/* Takes over a reference to the record's event. Needs the lock. */
Record *log_append(Record record) {
    if (length == chunk_count * CHUNK_RECORDS && !add_chunk()) return NULL;
    Record *place = &chunks[length / CHUNK_RECORDS][length % CHUNK_RECORDS];
    *place = record;
    *last_link = place;
    last_link = &place->next;
    length++;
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

static bool retire(Record *record) {
    handle event = record->event;
    cl_int status = status_of(event);
    if (status > CL_COMPLETE) return false;
    for (cl_uint i = 0; i < 4 && status == CL_COMPLETE; i++)
        if (!ASK(GetEventProfilingInfo, event, CL_PROFILING_COMMAND_QUEUED + i, record->times[i]))
            record->times[i] = 0;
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

/* Gives the number that are left. */
size_t log_retire(size_t patience) {
    if (live && !pthread_mutex_trylock(&retiring)) {
        retire_some(patience);
        pthread_mutex_unlock(&retiring);
    }
    return live;
}

void log_postpone_retiring(void) { due = live + RETIRE_EVERY; }

/* The patience is less than the commands between two turns, so the cost for each is constant. */
void log_retire_if_due(void) {
    if (live < due) return;
    log_retire(RETIRE_EVERY / 8);
    log_postpone_retiring();
}

void log_wait(void) {
    pthread_mutex_lock(&retiring);
    Record **end, *first = detach(&end);
    for (Record *each = first; each; each = each->next)
        DRIVER(each->event, WaitForEvents)(1, &each->event);
    attach(first, end);
    pthread_mutex_unlock(&retiring);
}

/* Retires what has ended. Whoever reads the other records takes over their events. */
void log_clear(void) {
    pthread_mutex_lock(&retiring);
    retire_some(SIZE_MAX);
    Record **end;
    detach(&end);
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
