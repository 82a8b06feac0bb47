/* The limit for any timer: launch an empty kernel and wait for it, from C. Loaded with ctypes, and
 * handed the loader's functions, so that it needs no OpenCL headers or library to build. */
#include <stddef.h>
#include <time.h>

typedef int (*enqueue_t)(void *, void *, unsigned, size_t *, size_t *, size_t *, unsigned, void *,
                         void **);
typedef int (*handle_t)(void *);

int launch_loop(enqueue_t enqueue, handle_t finish, handle_t release, void *queue, void *kernel,
                int rounds, double *seconds)
{
    size_t one = 1;
    for (int i = 0; i < rounds; i++) {
        struct timespec begin, end;
        void *event;
        clock_gettime(CLOCK_MONOTONIC, &begin);
        int status = enqueue(queue, kernel, 1, NULL, &one, &one, 0, NULL, &event);
        if (status || (status = finish(queue)))
            return status;
        clock_gettime(CLOCK_MONOTONIC, &end);
        release(event);
        seconds[i] = (end.tv_sec - begin.tv_sec) + (end.tv_nsec - begin.tv_nsec) * 1e-9;
    }
    return 0;
}
