/* `count` runs on a second queue and counts for as long as `compute` runs. OpenCL does not promise
 * that two kernels run together, so every loop has a bound: neither can wait for ever. */
#define COUNTING 0
#define STARTED 1
#define DONE 2

kernel void compute(volatile global int *flags, volatile global float *value, int steps, int bound)
{
    for (int i = 0; i < bound && !atomic_or(flags + COUNTING, 0); i++)
        ;
    atomic_xchg(flags + STARTED, 1);
    float x = *value;
    for (int i = 0; i < steps; i++)
        x = x * 0.999f + 1.0f;
    *value = x;
    atomic_xchg(flags + DONE, 1);
}

kernel void count(volatile global int *flags, global int *counted, int bound)
{
    atomic_xchg(flags + COUNTING, 1);
    for (int i = 0; i < bound && !atomic_or(flags + STARTED, 0); i++)
        ;
    int turns = 0;
    if (atomic_or(flags + STARTED, 0))
        while (turns < bound && !atomic_or(flags + DONE, 0))
            turns++;
    *counted = turns;
}
