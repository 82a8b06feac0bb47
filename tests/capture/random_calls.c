/* A seeded random series of OpenCL calls in several threads. It prints each return code and
   reference count, and then its own counts in the order of metrics.COUNTS.

   random_calls SEED STEPS SETTLE_US [RECORDER [FOLDER_FOR_LAUNCHES]]

   Given the recorder's library, it records itself as pytest's process does, and prints what the
   recorder counted on one more line. A driver lets go of a finished command's objects a little
   later, so SETTLE_US pass before reference counts are read. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef intptr_t word;
typedef word Function(word, word, word, word, word, word, word, word, word, word);
#define CALL(f, a, b, c, d, e, g, h, i, j, k, ...) \
    ((Function *)(f))((word)(a), (word)(b), (word)(c), (word)(d), (word)(e), (word)(g), (word)(h), \
                      (word)(i), (word)(j), (word)(k))
#define CL(name, ...) CALL(dlsym(loader, "cl" #name), __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)
#define RECORDER(name, ...) CALL(dlsym(recorder, "clperf_" #name), __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)

enum { THREADS = 4, ROOM = 4, SIZE = 4096 };
enum { LAUNCHES, TRANSFERS, UP, DOWN, WITHIN, MADE, MADE_BYTES, BUILDS, KERNELS, WAITS, MARKERS, LIVE, COUNTS };
enum { CONTEXT, QUEUE, BUFFER, PROGRAM, KERNEL, EVENT, KINDS };
static const struct {
    const char *retain, *release, *query;
    word reference_count;
} kinds[] = {
    {"clRetainContext", "clReleaseContext", "clGetContextInfo", 0x1080},
    {"clRetainCommandQueue", "clReleaseCommandQueue", "clGetCommandQueueInfo", 0x1092},
    {"clRetainMemObject", "clReleaseMemObject", "clGetMemObjectInfo", 0x1105},
    {"clRetainProgram", "clReleaseProgram", "clGetProgramInfo", 0x1160},
    {"clRetainKernel", "clReleaseKernel", "clGetKernelInfo", 0x1192},
    {"clRetainEvent", "clReleaseEvent", "clGetEventInfo", 0x11D2},
};
#define OF_KIND(kind, which, ...) (int)CALL(dlsym(loader, kinds[kind].which), __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)

typedef struct {
    word handle;
    int references, was_waited_for;
} Held;

static void *loader;
static word platform, device;
static long steps, settle;
static _Atomic long counts[COUNTS];
static pthread_mutex_t compiler = PTHREAD_MUTEX_INITIALIZER; /* some drivers' are not thread-safe */

static _Thread_local uint64_t state;
static _Thread_local FILE *out;
static _Thread_local Held held[KINDS][ROOM];
static _Thread_local int host[SIZE / 4];
static const int zeros[SIZE / 4];

static unsigned below(unsigned limit) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)(state >> 33) % limit;
}

static int said(const char *what, word status) { return fprintf(out, "%s %d\n", what, (int)status), (int)status; }

static void finish_all(void) {
    for (int i = 0; i < ROOM; i++)
        if (held[QUEUE][i].references) said("finish", CL(Finish, held[QUEUE][i].handle)), counts[WAITS]++;
}

static void release(int kind, Held *object) {
    if (kind != EVENT && object->references == 1) finish_all();
    said("release", OF_KIND(kind, release, object->handle));
    if (!--object->references && kind == BUFFER) counts[LIVE] -= SIZE;
}

static word keep(int kind, word handle) {
    Held *place = &held[kind][kind == CONTEXT ? 0 : below(ROOM)];
    while (place->references) release(kind, place);
    *place = (Held){handle, handle != 0, 0};
    return handle;
}

static word any(int kind);

static word make(int kind) {
    const char *source = "kernel void k(global int *x, local int *t, int n) { *t = n; x[1] = *t; }";
    intptr_t on_platform[] = {0x1084, platform, 0};
    int error = 0, copies = below(2);
    word made = 0;
    if (kind == CONTEXT) {
        made = copies ? CL(CreateContext, 0, 1, &device, 0, 0, &error)
                      : CL(CreateContextFromType, on_platform, 1 /* the default type */, 0, 0, &error);
    } else if (kind == QUEUE) {
        made = CL(CreateCommandQueue, any(CONTEXT), device, 2 * below(2) /* profiling */, &error);
    } else if (kind == BUFFER) {
        made = CL(CreateBuffer, any(CONTEXT), copies ? 32 : 1, SIZE, copies ? zeros : NULL, &error);
        counts[MADE]++, counts[MADE_BYTES] += SIZE, counts[LIVE] += SIZE;
        counts[TRANSFERS] += copies, counts[UP] += copies * SIZE;
    } else if (kind == PROGRAM) {
        made = CL(CreateProgramWithSource, any(CONTEXT), 1, &source, 0, &error);
        pthread_mutex_lock(&compiler);
        said("build", CL(BuildProgram, made, 1, &device, "")), counts[BUILDS]++;
        pthread_mutex_unlock(&compiler);
    } else if (kind == KERNEL) {
        made = CL(CreateKernel, any(PROGRAM), "k", &error), counts[KERNELS]++;
    } else {
        error = (int)CL(EnqueueMarkerWithWaitList, any(QUEUE), 0, 0, &made), counts[MARKERS]++;
    }
    if (said("make", error)) exit(3);
    return keep(kind, made);
}

static Held *some(int kind) {
    for (;; make(kind))
        for (unsigned i = 0, first = below(ROOM); i < ROOM; i++)
            if (held[kind][(first + i) % ROOM].references) return &held[kind][(first + i) % ROOM];
}

static word any(int kind) { return some(kind)->handle; }

static void release_everything(void) {
    finish_all();
    int first = below(2) ? CONTEXT : QUEUE;
    for (int kind = first; kind < first + KINDS; kind++)
        for (Held *each = held[kind % KINDS]; each < held[kind % KINDS] + ROOM; each++)
            while (each->references) release(kind % KINDS, each);
}

static void print_reference_counts(void) {
    finish_all();
    usleep(settle);
    for (int kind = 0; kind < KINDS; kind++)
        for (Held *each = held[kind]; each < held[kind] + ROOM; each++) {
            uint32_t number = 0;
            if (!each->references) continue;
            said("ask", OF_KIND(kind, query, each->handle, kinds[kind].reference_count, sizeof number, &number));
            said(kinds[kind].query, number);
        }
}

static void transferred(word status, int direction, long bytes, int blocks) {
    if (!said("transfer", status)) counts[TRANSFERS]++, counts[direction] += bytes, counts[WAITS] += blocks;
}

static void enqueue(void) {
    word kernel = any(KERNEL), queue = any(QUEUE), buffer = any(BUFFER), made = 0;
    word *event = below(2) ? &made : NULL, size = below(8) ? 4 + 4 * below(64) : 2 * SIZE;
    size_t one = 1, dimensions = below(16) ? 1 : 7;
    int blocks = 0, error = 0, is_transfer = 1;
    switch (below(8)) {
    case 0: blocks = below(2), transferred(CL(EnqueueWriteBuffer, queue, buffer, blocks, 0, size, zeros, 0, 0, event), UP, size, blocks); break;
    case 1: blocks = 1, transferred(CL(EnqueueReadBuffer, queue, buffer, 1, 0, size, host, 0, 0, event), DOWN, size, 1); break;
    case 2: transferred(CL(EnqueueCopyBuffer, queue, buffer, buffer, 0, SIZE / 2, size, 0, 0, event), WITHIN, size, 0); break;
    case 3: transferred(CL(EnqueueFillBuffer, queue, buffer, zeros, 4, 0, size, 0, 0, event), WITHIN, size, 0); break;
    case 4: {
        word mapped = CL(EnqueueMapBuffer, queue, buffer, 1, 1 /* to read */, 0, size, 0, 0, 0, &error);
        transferred(error, DOWN, size, 1), is_transfer = 0;
        if (!error) said("unmap", CL(EnqueueUnmapMemObject, queue, buffer, mapped, 0, 0, event));
        break;
    }
    default:
        is_transfer = 0;
        said("argument", CL(SetKernelArg, kernel, 0, sizeof buffer, &buffer));
        said("argument", CL(SetKernelArg, kernel, 1, 4 + 4 * below(64), 0));
        said("argument", CL(SetKernelArg, kernel, 2, 4, &size));
        said("argument", CL(SetKernelArg, kernel, 9, 4, &size));
        if (!said("launch", CL(EnqueueNDRangeKernel, queue, kernel, dimensions, 0, &one, &one, 0, 0, event))) counts[LAUNCHES]++;
        for (unsigned more = below(16) ? 0 : 300; more--;) /* enough for the recorder to sample them */
            if (!said("launch", CL(EnqueueNDRangeKernel, queue, kernel, more % 50 ? 1 : 7, 0, &one, &one))) counts[LAUNCHES]++;
    }
    if (!made) return;
    keep(EVENT, made);
    for (int i = 0; i < ROOM; i++) /* each transfer is waited for once: 1 means it has been */
        if (held[EVENT][i].handle == made && is_transfer) held[EVENT][i].was_waited_for = blocks ? 1 : -1;
}

static void wait_and_ask_for_times(void) {
    Held *event = some(EVENT);
    uint64_t time;
    said("wait", CL(WaitForEvents, 1, &event->handle));
    counts[WAITS] += event->was_waited_for != 1;
    event->was_waited_for = event->was_waited_for != 0;
    said("time", CL(GetEventProfilingInfo, event->handle, 0x1283, sizeof time, &time));
    said("ask", CL(GetCommandQueueInfo, any(QUEUE), 0x1093, sizeof time, &time));
    said("properties", (word)time);
}

static void *run(void *seed) {
    char *text;
    size_t length;
    state = (uint64_t)seed, out = open_memstream(&text, &length);
    for (long i = 0; i < steps; i++) {
        unsigned choice = below(1000), kind = below(KINDS);
        Held *object = choice >= 120 && choice < 300 ? some(kind) : NULL;
        if (choice < 4) release_everything();
        else if (choice < 30) print_reference_counts();
        else if (choice < 120) kind == CONTEXT || (kind == PROGRAM && below(4)) ? 0 : make(kind);
        else if (choice < 200) said("retain", OF_KIND(kind, retain, object->handle)), object->references++;
        else if (choice < 300) kind == CONTEXT && object->references == 1 ? (void)0 : release(kind, object);
        else if (choice < 400) wait_and_ask_for_times();
        else enqueue();
    }
    print_reference_counts();
    fclose(out);
    return text;
}

int main(int count, char **arguments) {
    steps = atol(arguments[2]), settle = atol(arguments[3]);
    word platforms[8] = {0};
    if (!(loader = dlopen("libOpenCL.so.1", RTLD_NOW))) return 77;
    CL(GetPlatformIDs, 8, platforms);
    for (int i = 0; i < 8 && platforms[i] && !device; i++) CL(GetDeviceIDs, platform = platforms[i], 1, 1, &device);
    void *recorder = count > 4 ? dlopen(arguments[4], RTLD_NOW) : NULL;
    if (recorder) RECORDER(install, platform, platform), RECORDER(enter, 0);
    if (recorder) RECORDER(begin, 0, count > 5 ? arguments[5] : NULL);
    pthread_t threads[THREADS];
    for (word i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, run, (void *)(atol(arguments[1]) * THREADS + i));
    for (int i = 0; i < THREADS; i++) {
        void *text;
        pthread_join(threads[i], &text);
        fputs(text, stdout);
        free(text);
    }
    for (int i = 0; i < COUNTS; i++) printf("%ld%c", counts[i], i + 1 < COUNTS ? ' ' : '\n');
    if (!recorder) return 0;
    const long *call, *notes;
    size_t waited;
    RECORDER(wait, 0), RECORDER(read, &call, &waited), RECORDER(notes, 1, &notes);
    for (int i = 0; i < COUNTS; i++) printf("%ld%c", call[i], i + 1 < COUNTS ? ' ' : '\n');
    return RECORDER(exit, 0), 0;
}
