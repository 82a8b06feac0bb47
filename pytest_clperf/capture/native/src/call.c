/* The call that is being recorded. Each process of a recorded program keeps its call in two files,
   which files.py reads: the log holds the Call and then the records, and the notes hold the rest. */
#include "recorder.h"

_Atomic uint64_t recording;
Call *call;
bool inspecting;
const char *program_folder;
char *program_stem;
atomic_long user_events;
atomic_bool untracked_arguments, has_fault;

/* Needs the lock. A program has no Call until there is something to record. */
void call_start(Call *fresh) {
    static uint64_t last;
    call = fresh;
    recording = ++last;
}

bool is_open(void) {
    if (!recording || call) return recording;
    free(program_stem);
    program_stem = new_stem(program_folder);
    if ((call = map_file(program_stem, "log", 0, sizeof *call))) call->flags = NO_SEQUENCE | NO_INPUTS;
    else recording = 0; /* a log that is too short tells of it */
    return recording;
}

bool enter(uint64_t number) {
    if (!number) return false;
    lock();
    if (number == recording && is_open()) return true;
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

void save_note(Bytes note) {
    Bytes field = {0};
    put_and_free(&field, note);
    if (!append_to_file(program_stem, "notes", field)) call->flags |= LOG_FULL;
}

/* What passes while a target's launch is under way is the device's time, and not also our own. */
static _Atomic long under_way;
static _Atomic uint64_t last_ended;

static void launch_ended(handle event, cl_int status, void *unused) {
    (void)event, (void)status, (void)unused;
    last_ended = monotonic_ns();
    under_way--;
}

void follow_launch(handle event) {
    under_way++;
    if (DRIVER(event, SetEventCallback)(event, CL_COMPLETE, launch_ended, NULL)) launch_ended(event, 0, NULL);
}

static uint64_t idle_time_since(uint64_t since) {
    if (under_way) return 0;
    uint64_t ended = last_ended;
    return monotonic_ns() - (since > ended ? since : ended);
}

/* These nest, and threads may overlap. */
static long own_depth;

void begin_own_time(void) {
    lock();
    if (!own_depth++ && is_open()) call->own_since = monotonic_ns();
    unlock();
}

void end_own_time(void) {
    lock();
    if (!--own_depth && recording && call && call->own_since) {
        call->own_time += idle_time_since(call->own_since);
        call->own_since = 0;
    }
    unlock();
}

/* As on a GPU, the next wait tells of a kernel's fault. Unlike there, the context stays usable. */
cl_int with_fault(cl_int status) {
    return !status && has_fault && atomic_exchange(&has_fault, false) ? CL_OUT_OF_RESOURCES : status;
}
