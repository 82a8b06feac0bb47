/* Find this process's descendants that have loaded OpenCL, for child_work.py. The kernel tells a
   thread whenever any process opens a driver. It is not Python's thread, since a call may hold the
   GIL for as long as its child lives. */
#include "recorder.h"

#include <glob.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <unistd.h>

typedef enum { NONE, A_LOADER, A_DRIVER, RECORDER } Loaded;
typedef struct {
    int pid, ancestor; /* the second is this process's own child */
    Loaded loaded;
} User;

static User *users; /* that Python has not taken yet */
static size_t user_count;
static const char *drivers[32];
static atomic_size_t driver_count;
static int events = -1;

/* A process that has the recorder is a program or a fork, and tells of its own work. */
static Loaded loaded_by(int pid) {
    char path[32], *line = NULL;
    bool has_loader = false, has_driver = false, has_recorder = false, is_whole = false;
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    FILE *maps = fopen(path, "re");
    for (size_t room = 0; maps && getline(&line, &room, maps) > 0;) {
        has_recorder |= strstr(line, "/_recorder.abi3.so") != NULL;
        is_whole |= strstr(line, "[stack]") != NULL; /* it lies above every library */
        has_loader |= strstr(line, "/libOpenCL") != NULL;
        for (size_t i = 0; i < driver_count; i++) has_driver |= strstr(line, drivers[i]) != NULL;
    }
    free(line);
    if (maps) fclose(maps);
    if (!is_whole) return NONE; /* the process ended while its list was read */
    return has_recorder ? RECORDER : has_driver ? A_DRIVER : has_loader ? A_LOADER : NONE;
}

static void note(User user) {
    if (user.loaded == NONE) return;
    lock();
    size_t i = 0;
    while (i < user_count && users[i].pid != user.pid) i++;
    if (i < user_count) users[i] = user;
    else if (user.loaded != RECORDER) *APPEND(users, user_count) = user;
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
            note((User){pid, ancestor ?: pid, loaded_by(pid)});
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

/* False when all that were found have been taken. */
EXPORT int clperf_next_child(User *next) {
    lock();
    bool found = user_count;
    if (found) *next = users[--user_count];
    unlock();
    return found;
}
