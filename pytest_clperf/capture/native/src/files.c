/* Each process of a recorded program keeps two files, which files.py reads. The log holds the
   Call, then the records; it is mapped, so it survives a crash. The notes describe devices and
   kernels. No descriptor stays open, since the program may close any. */
#include "recorder.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

const char *folder;
static bool inspecting;
static char stem[PATH_MAX];

static int open_file(const char *suffix, int flags) {
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s.%s", stem, suffix);
    return open(path, flags | O_CREAT | O_CLOEXEC, 0600);
}

void *files_map(size_t offset, size_t size) {
    int file = open_file("log", O_RDWR);
    if (file < 0) return NULL;
    void *mapped = MAP_FAILED;
    /* Writing to a mapped page for which the disk has no room would kill the program. */
    if (!posix_fallocate(file, (off_t)offset, (off_t)size))
        mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)offset);
    close(file);
    return mapped == MAP_FAILED ? NULL : mapped;
}

static void retire_at_exit(void) {
    if (!user_events) log_wait();
    log_retire(SIZE_MAX);
}

/* At the first thing that there is to record. Needs the lock. */
bool files_open(void) {
    if (!folder) return false;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    snprintf(stem, sizeof stem, "%s/%012lld%09ld-%d", folder, (long long)now.tv_sec, now.tv_nsec,
             getpid());
    if (!(call = files_map(0, sizeof *call))) {
        recording = 0; /* a log that is too short tells of it */
        return false;
    }
    call->flags = NO_SEQUENCE | NO_INPUTS;
    atexit(retire_at_exit);
    return true;
}

static void start_afresh(void) {
    log_forget();
    kernels_forget();
    call_forget();
}

void files_start(const char *path, bool inspect) {
    folder = strdup(path);
    inspecting = inspect;
    start_afresh();
    pthread_atfork(NULL, NULL, start_afresh);
}

/* A note is a series of fields, each a 64-bit length and that many bytes. The first names it. */
static void put(FILE *note, const void *data, uint64_t size) {
    fwrite(&size, sizeof size, 1, note);
    if (size) fwrite(data, 1, size, note);
}

static FILE *open_note(const char *kind) {
    int file = open_file("notes", O_WRONLY | O_APPEND);
    FILE *note = file < 0 ? NULL : fdopen(file, "a");
    if (note) put(note, kind, strlen(kind));
    else call->flags |= LOG_FULL;
    return note;
}

static void close_note(FILE *note) {
    if (ferror(note) | fclose(note)) call->flags |= LOG_FULL;
}

#define PUT_ANSWER(note, function, object, ...)                                     \
    do {                                                                            \
        size_t size = 0;                                                            \
        if (DRIVER(object, function)(object, __VA_ARGS__, 0, NULL, &size)) size = 0; \
        void *value = resized(NULL, size);                                          \
        if (DRIVER(object, function)(object, __VA_ARGS__, size, value, NULL)) size = 0; \
        put(note, value, size);                                                     \
        free(value);                                                                \
    } while (0)

static void put_device(FILE *note, handle device) {
    handle platform = NULL;
    (void)ASK(GetDeviceInfo, device, CL_DEVICE_PLATFORM, platform);
    PUT_ANSWER(note, GetDeviceInfo, device, CL_DEVICE_NAME);
    PUT_ANSWER(note, GetPlatformInfo, platform, CL_PLATFORM_NAME);
}

void files_note_device(handle device) {
    FILE *note = open_note("device");
    if (!note) return;
    put_device(note, device);
    close_note(note);
}

static void put_binary(FILE *note, handle program, handle device) {
    enum { MOST = 64 };
    handle devices[MOST] = {0};
    size_t sizes[MOST] = {0}, wanted = 0;
    void *binaries[MOST] = {0};
    bool known = ASK(GetProgramInfo, program, CL_PROGRAM_DEVICES, devices) &&
                 ASK(GetProgramInfo, program, CL_PROGRAM_BINARY_SIZES, sizes);
    size_t length = 0;
    for (; known && length < MOST && devices[length]; length++) {
        binaries[length] = resized(NULL, sizes[length]);
        if (devices[length] == device) wanted = length;
    }
    known = known && !DRIVER(program, GetProgramInfo)(
                         program, CL_PROGRAM_BINARIES, length * sizeof *binaries, binaries, NULL);
    put(note, binaries[wanted], known ? sizes[wanted] : 0);
    while (length) free(binaries[--length]);
}

/* A program's source and binary are written once, with the first of its kernels. */
void files_note_kernel(uint32_t index) {
    const Launched *slot = clperf_launched(index);
    handle program = (handle)(uintptr_t)slot->program, device = (handle)(uintptr_t)slot->device;
    const char *name = (char *)(uintptr_t)slot->name;
    bool with_code = true;
    for (uint32_t i = 0; i < index; i++) with_code &= clperf_launched(i)->build != slot->build;
    atexit(retire_at_exit); /* again, to come before the destructors of the driver's compiler */
    FILE *note = open_note("kernel");
    if (!note) return;
    put_device(note, device);
    put(note, name, strlen(name));
    put(note, slot, sizeof *slot);
    PUT_ANSWER(note, GetProgramBuildInfo, program, device, CL_PROGRAM_BUILD_OPTIONS);
    if (with_code) PUT_ANSWER(note, GetProgramInfo, program, CL_PROGRAM_SOURCE);
    else put(note, "", 0);
    if (with_code && inspecting) put_binary(note, program, device);
    else put(note, "", 0);
    close_note(note);
}
