#include <clperf_clock.h>

/* One work-item does a chain of dependent steps, and writes how many ticks they took. */
kernel void timed_chain(volatile global float *value, global ulong *ticks, int steps)
{
    ulong start = clperf_clock();
    float x = *value;
    for (int i = 0; i < steps; i++)
        x = x * 0.999f + 1.0f;
    *value = x;
    *ticks = clperf_clock() - start;
}
