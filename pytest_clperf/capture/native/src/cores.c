/* Give each of PoCL's threads a core of its own. Linux often wakes two of them on one core, which
   doubles a short kernel's time, and how often it does so depends on how the host waits.

   POCL_AFFINITY=1 would do the same. But children inherit it, it ignores `taskset`, and it aborts a
   process that may not use every core. */
#include "recorder.h"

#include <sched.h>
#include <unistd.h>

enum { LONGEST_WAIT_NS = 50 * 1000 * 1000 };

typedef struct {
    cpu_set_t cores;
    cl_uint threads;
    _Atomic cl_uint arrived;
    uint64_t deadline;
} Meeting;

/* A native kernel. All wait for each other, so that each runs on another of the driver's threads. */
static void take_a_core(Meeting **argument) {
    Meeting *meeting = *argument;
    int place = (int)meeting->arrived++ % CPU_COUNT(&meeting->cores), core = 0;
    while (meeting->arrived < meeting->threads && monotonic_ns() < meeting->deadline) usleep(20);
    if (monotonic_ns() >= meeting->deadline) return;
    while (!CPU_ISSET(core, &meeting->cores) || place--) core++;
    cpu_set_t own;
    CPU_ZERO(&own);
    CPU_SET(core, &own);
    sched_setaffinity(0, sizeof own, &own);
}

/* Fewer threads than cores stay free to move to an idle core. So do those of a user who has chosen. */
EXPORT void clperf_spread_threads(handle device) {
    Meeting meeting = {0}, *argument = &meeting;
    cl_flags type;
    if (getenv("POCL_AFFINITY") || !is_pocl(device) ||
        !ASK(GetDeviceInfo, device, CL_DEVICE_TYPE, type) || !(type & CL_DEVICE_TYPE_CPU) ||
        !ASK(GetDeviceInfo, device, CL_DEVICE_MAX_COMPUTE_UNITS, meeting.threads) ||
        sched_getaffinity(0, sizeof meeting.cores, &meeting.cores) || CPU_COUNT(&meeting.cores) < 2 ||
        meeting.threads < (cl_uint)CPU_COUNT(&meeting.cores))
        return;
    handle context = DRIVER(device, CreateContext)(NULL, 1, &device, NULL, NULL, NULL);
    if (!context) return;
    handle queue = DRIVER(device, CreateCommandQueue)(context, device, CL_QUEUE_OUT_OF_ORDER, NULL);
    meeting.deadline = monotonic_ns() + LONGEST_WAIT_NS;
    for (cl_uint i = 0; queue && i < meeting.threads; i++)
        DRIVER(device, EnqueueNativeKernel)(
            queue, (void *)take_a_core, &argument, sizeof argument, 0, NULL, NULL, 0, NULL, NULL);
    if (queue) DRIVER(device, Finish)(queue), DRIVER(device, ReleaseCommandQueue)(queue);
    DRIVER(device, ReleaseContext)(context);
}
