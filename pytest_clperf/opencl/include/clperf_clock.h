/* A clock for use inside a kernel. cl_timer.build() picks the source that the device has.
 *
 * clperf_clock() counts ticks, not seconds. Subtract two readings of one work-item: compute units
 * need not agree. Where CLPERF_HAS_CLOCK is 0, a call is a build error that says so; test
 * cl_timer.has_kernel_clock first. */
#ifndef CLPERF_CLOCK_H
#define CLPERF_CLOCK_H

#if defined(CLPERF_CLOCK_KHR) && defined(__opencl_c_kernel_clock_scope_device)
#define CLPERF_HAS_CLOCK 1
#define clperf_clock() clock_read_device()

#elif defined(CLPERF_CLOCK_KHR) && defined(__opencl_c_kernel_clock_scope_work_group)
#define CLPERF_HAS_CLOCK 1
#define clperf_clock() clock_read_work_group()

#elif defined(CLPERF_CLOCK_KHR)
#define CLPERF_HAS_CLOCK 1
#define clperf_clock() clock_read_sub_group()

#elif defined(CLPERF_CLOCK_PTX)
#define CLPERF_HAS_CLOCK 1
ulong clperf_clock(void)
{
    ulong ticks;
    asm volatile("mov.u64 %0, %%clock64;" : "=l"(ticks) : : "memory");
    return ticks;
}

#elif defined(CLPERF_CLOCK_CYCLES)
#define CLPERF_HAS_CLOCK 1
#define clperf_clock() ((ulong)__builtin_readcyclecounter())

#else
#define CLPERF_HAS_CLOCK 0
#define clperf_clock() (this_device_has_no_kernel_clock__check_CLPERF_HAS_CLOCK)
#endif

#endif
