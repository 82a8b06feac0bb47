/* Find this process's descendants that have loaded OpenCL, for child_work.py. The kernel tells a
   thread whenever any process opens a driver. It is not Python's thread, since a call may hold the
   GIL for as long as its child lives. */
#include "recorder.h"

#include <glob.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <unistd.h>

typedef struct {
    int pid, ancestor; /* the second is this process's own child */
} User;

static User *users; /* that Python has not taken yet */
static size_t user_count;
static const char *drivers[32] = {"/libOpenCL"}; /* a program may have a loader built in */
static atomic_size_t driver_count = 1;
static int events = -1;

/* A process that has the recorder is a fork of this one, which tells of its own work. */
static bool uses_opencl(int pid) {
    char path[32], *line = NULL;
    bool has_driver = false, has_recorder = false;
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    FILE *maps = fopen(path, "re");
    for (size_t room = 0; maps && getline(&line, &room, maps) > 0;) {
        has_recorder |= strstr(line, "/_recorder.abi3.so") != NULL;
        for (size_t i = 0; i < driver_count; i++) has_driver |= strstr(line, drivers[i]) != NULL;
    }
    free(line);
    if (maps) fclose(maps);
    return has_driver && !has_recorder;
}

static void add_user(User user) {
    lock();
    size_t i = 0;
    while (i < user_count && users[i].pid != user.pid) i++;
    if (i == user_count) *APPEND(users, user_count) = user;
    unlock();
}

static void search(int parent, int ancestor) {
    char pattern[48];
    glob_t lists = {0};
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/children", parent);
    glob(pattern, GLOB_NOSORT, NULL, &lists);
    for (size_t i = 0; i < lists.gl_pathc; i++) {
        FILE *list = fopen(lists.gl_pathv[i], "re");
        for (int pid; list && fscanf(list, "%d", &pid) == 1; search(pid, ancestor ?: pid))
            if (uses_opencl(pid)) add_user((User){pid, ancestor ?: pid});
        if (list) fclose(list);
    }
    globfree(&lists);
}

/* A loader is mapped before it opens a driver, and the driver only a little later. */
static void *watch(void *unused) {
    for (char ignored[4096]; read(events, ignored, sizeof ignored) > 0;)
        search(getpid(), 0), usleep(20000), search(getpid(), 0);
    return unused;
}

EXPORT void clperf_watch_driver(const char *path) {
    if (driver_count < LENGTH(drivers)) drivers[driver_count] = strdup(path), driver_count++;
    if (events < 0 && (events = inotify_init1(IN_CLOEXEC)) >= 0) start_thread(watch);
    inotify_add_watch(events, path, IN_OPEN);
    search(getpid(), 0);
}

/* The id of a process that was found, or 0 when all have been taken. */
EXPORT int clperf_next_child(int *ancestor) {
    lock();
    User user = user_count ? users[--user_count] : (User){0};
    unlock();
    *ancestor = user.ancestor;
    return user.pid;
}
