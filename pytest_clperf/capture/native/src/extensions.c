/* Functions of extensions do not go through the dispatch table. Their commands are not recorded,
   but a call that uses one is marked, so that its record does not pass for a whole one. */
#include "recorder.h"

atomic_bool untracked_arguments;

/* Every parameter of such a function is an integer or a pointer, and a callee ignores extra ones. */
#define WORDS(T) T a, T b, T c, T d, T e, T f, T g, T h, T i, T j, T k, T l, T m, T n
typedef intptr_t Function(WORDS(intptr_t));

static struct {
    void *function;
    bool enqueues;
} watched[32];

static void mark(size_t index) {
    if (watched[index].enqueues) flag(UNSEEN_COMMAND | NO_SEQUENCE);
    else untracked_arguments = true;
}

#define WRAPPER(index)                                         \
    static intptr_t wrapper_##index(WORDS(intptr_t)) {         \
        mark(index);                                           \
        return ((Function *)watched[index].function)(WORDS()); \
    }
#define LISTED(index) wrapper_##index,
#define EACH(X)                                                                                \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16) \
    X(17) X(18) X(19) X(20) X(21) X(22) X(23) X(24) X(25) X(26) X(27) X(28) X(29) X(30) X(31)
EACH(WRAPPER)
static Function *const wrappers[LENGTH(watched)] = {EACH(LISTED)};

static bool starts_with(const char *name, const char *start) { return !strncmp(name, start, strlen(start)); }

void *watch_extension(const char *name, void *function) {
    if (!function) return NULL;
    bool enqueues = starts_with(name, "clEnqueue");
    if (!enqueues && !starts_with(name, "clSetKernel") && !starts_with(name, "clCreateBuffer") &&
        !starts_with(name, "clCreateImage") && !starts_with(name, "clImportMemory"))
        return function;
    size_t index = 0;
    lock();
    while (index < LENGTH(watched) && watched[index].function && watched[index].function != function)
        index++;
    if (index < LENGTH(watched)) {
        watched[index].function = function;
        watched[index].enqueues = enqueues;
        function = (void *)wrappers[index];
    }
    unlock();
    return function;
}

HOOK(void *, GetExtensionFunctionAddressForPlatform, handle platform, const char *name) {
    __auto_type look_up = DRIVER(platform, GetExtensionFunctionAddressForPlatform);
    return watch_extension(name, look_up(platform, name));
}
