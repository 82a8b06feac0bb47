/* An OpenCL host with no profiling and no events, which loads OpenCL with dlopen and releases
   nothing. It is a library (`start`, `work`) and a program: worker LAUNCHES [MODE]. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* CL(Name, ...) calls clName in `loader`. Every argument is passed as a whole word, so OpenCL's
   headers are not needed. */
typedef intptr_t word;
typedef word Function(word, word, word, word, word, word, word, word, word);
#define CALL(f, a, b, c, d, e, g, h, i, j, ...) \
    f((word)(a), (word)(b), (word)(c), (word)(d), (word)(e), (word)(g), (word)(h), (word)(i), (word)(j))
#define CL(name, ...)                                                   \
    ({                                                                  \
        static Function *_Atomic f;                                     \
        if (!f) f = (Function *)dlsym(loader, "cl" #name);              \
        CALL(f, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0, 0, 0);                \
    })

static void *loader;
static word device, context, program;
static _Thread_local word queue, kernel, buffer;
static long launches;
static word device_type = 0xFFFFFFFF; /* any */

static void open_queue(word properties) {
    int zero = 0;
    queue = CL(CreateCommandQueue, context, device, properties);
    kernel = CL(CreateKernel, program, "bump");
    buffer = CL(CreateBuffer, context, 1 | 32, sizeof zero, &zero);
    CL(SetKernelArg, kernel, 0, sizeof buffer, &buffer);
}

/* 0 unless there is no loader, or no such device. */
int start(word chosen) {
    const char *source = "kernel void bump(global int *x) { ++*x; }";
    if (!(loader = dlopen("libOpenCL.so.1", RTLD_NOW))) return 1;
    word platforms[8] = {0};
    CL(GetPlatformIDs, 8, platforms);
    device = chosen;
    for (int i = 0; i < 8 && platforms[i] && !device; i++)
        CL(GetDeviceIDs, platforms[i], device_type, 1, &device);
    if (!device) return 1;
    context = CL(CreateContext, 0, 1, &device);
    program = CL(CreateProgramWithSource, context, 1, &source);
    CL(BuildProgram, program, 1, &device, "-DSTEP=1");
    open_queue(0);
    return 0;
}

static void launch(long times, word *event) {
    size_t one = 1;
    while (times--) CL(EnqueueNDRangeKernel, queue, kernel, 1, 0, &one, &one, 0, 0, event);
}

/* Gives the number of launches so far on this thread, as the device counted them. */
int work(long times) {
    int total = -1;
    for (; times > 1000; times -= 1000) launch(1000, NULL), CL(Finish, queue);
    launch(times, NULL);
    CL(EnqueueReadBuffer, queue, buffer, 1, 0, sizeof total, &total);
    return total;
}

static void *in_thread(void *unused) {
    open_queue(0);
    work(launches);
    return unused;
}

static void print_own_times(void) {
    open_queue(2 /* profiling */);
    for (long i = 0; i < launches; i++) {
        word event;
        uint64_t start, end;
        launch(1, &event);
        CL(WaitForEvents, 1, &event);
        CL(GetEventProfilingInfo, event, 0x1282, sizeof start, &start);
        CL(GetEventProfilingInfo, event, 0x1283, sizeof end, &end);
        CL(ReleaseEvent, event);
        printf("%llu\n", (unsigned long long)(end - start));
    }
}

static void print_peak_memory(void) {
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, "VmHWM", 5)) fputs(line, stderr);
}

/* Uses every device that it finds, as it looks for each type in turn. */
static int on_each_type(void) {
    for (device_type = 8; device_type >= 2; device_type /= 2)
        if (!start(0)) work(launches);
    return 0;
}

static void leave(word event, int status, void *data) { _exit(0); }

/* It learns that the last launch has ended without a wait, and skips the handlers of `exit`. */
static void leave_at_once(int by_callback) {
    word event;
    launch(launches, &event);
    if (by_callback) CL(SetEventCallback, event, 0, leave);
    CL(Flush, queue);
    for (int status = 1; status;)
        if (by_callback) pause();
        else CL(GetEventInfo, event, 0x11D3, sizeof status, &status);
    _exit(0);
}

/* Two kernels that count their launches together. The launch with the number `slow` is long. */
static int uneven(int slow, int kernel_count, int pause_at) {
    const char *source = "#define K(k) kernel void k(global int *x, int slow) { if (++*x == slow) {"
                         "  int v = x[1]; for (int i = 0; i < 200000000; i++) v = v * v + i; x[1] = v; } }\n"
                         "K(a) K(b)";
    word kernels[2], counters[1] = {0}, event;
    program = CL(CreateProgramWithSource, context, 1, &source);
    CL(BuildProgram, program, 1, &device, "");
    buffer = CL(CreateBuffer, context, 1 | 32, sizeof counters, counters);
    for (int i = 0; i < 2; i++) {
        kernel = kernels[i] = CL(CreateKernel, program, i ? "b" : "a");
        CL(SetKernelArg, kernel, 0, sizeof buffer, &buffer), CL(SetKernelArg, kernel, 1, sizeof slow, &slow);
        launch(1, &event), CL(WaitForEvents, 1, &event);
    }
    for (int i = 3; i <= launches; i++) {
        kernel = kernels[i % kernel_count];
        launch(1, NULL);
        if (i == pause_at) sleep(2);
        if (i % 1000 == 0) CL(Finish, queue);
    }
    _exit(0);
}

int main(int count, char **arguments) {
    const char *mode = count > 2 ? arguments[2] : "";
    launches = atol(arguments[1]);
    if (!strcmp(mode, "cpu")) device_type = 2;
    if (!strcmp(mode, "gpu")) device_type = 4;
    if (!strcmp(mode, "accelerator")) device_type = 8;
    if (!strcmp(mode, "types")) return on_each_type();
    if (start(0)) return 77;
    if (!strcmp(mode, "poll") || !strcmp(mode, "callback")) leave_at_once(*mode == 'c');
    if (!strcmp(mode, "uneven")) uneven(atoi(arguments[3]), atoi(arguments[4]), atoi(arguments[5]));
    if (!strcmp(mode, "events")) return print_own_times(), 0;
    if (!strcmp(mode, "threads")) {
        pthread_t threads[3];
        for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, in_thread, NULL);
        for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    }
    printf("%d\n", work(launches));
    fflush(stdout);
    print_peak_memory();
    if (!strcmp(mode, "unwaited")) launch(2, NULL);
    if (!strcmp(mode, "crash")) CL(Finish, queue), launch(2, NULL), abort();
    return 0;
}
