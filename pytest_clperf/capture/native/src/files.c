/* The clock, threads, and the files that the recorder writes. A mapped file survives a crash of its writer. */
#include "recorder.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

uint64_t monotonic_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* The thread takes none of the program's signals. */
bool start_thread(void *(*function)(void *)) {
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = !pthread_create(&thread, NULL, function, NULL) && !pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

/* The start of a file's path, made of the time and this process's id. */
char *new_stem(const char *folder) {
    char *stem = resized(NULL, strlen(folder) + 64);
    sprintf(stem, "%s/%021llu-%d", folder, (unsigned long long)monotonic_ns(), getpid());
    return stem;
}

static int open_file(const char *stem, const char *suffix, int flags) {
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s.%s", stem, suffix);
    return open(path, flags | O_CREAT | O_CLOEXEC, 0600);
}

void *map_file(const char *stem, const char *suffix, size_t offset, size_t size) {
    int file = open_file(stem, suffix, O_RDWR);
    if (file < 0) return NULL;
    void *mapped = MAP_FAILED;
    /* Writing to a mapped page for which the disk has no room would kill the program. */
    if (!posix_fallocate(file, (off_t)offset, (off_t)size))
        mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)offset);
    close(file);
    return mapped == MAP_FAILED ? NULL : mapped;
}

bool append_to_file(const char *stem, const char *suffix, Bytes bytes) {
    int file = open_file(stem, suffix, O_WRONLY | O_APPEND);
    FILE *stream = file < 0 ? NULL : fdopen(file, "a");
    bool written = stream && fwrite(bytes.data, 1, bytes.size, stream) == bytes.size;
    free(bytes.data);
    return stream && !fclose(stream) && written;
}

void unmap_file(void *mapped, size_t size) { munmap(mapped, size); }
