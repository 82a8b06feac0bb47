/* Put the hooks into a driver's dispatch tables, and keep the driver's own functions. */
#include "recorder.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* With cl_khr_icd 2.0 a table starts with this tag. A loader that knows it uses a table of its own
   making, to which the object's second word points. Older loaders use the driver's. */
#define ICD2_TAG ((uintptr_t)(sizeof(void *) == 8 ? 0x4F50454E434C3331 : 0x434C3331))

void *hooks[ENTRIES_3_0], *stand_ins[ENTRIES_3_0];

typedef struct {
    void **table;
    void *real[ENTRIES_3_0], *own[ENTRIES_3_0]; /* the second has the stand-ins */
} Driver;

static Driver drivers[32];
static atomic_size_t driver_count;

static Driver *known_driver(void **table) {
    for (size_t i = 0, count = driver_count; i < count; i++)
        if (drivers[i].table == table) return &drivers[i];
    return NULL;
}

/* Without an object, the first driver will refuse the call as any driver would. */
static Driver *driver_for(handle object) { return object ? known_driver(*(void ***)object) : drivers; }

void *const *driver_of(handle object) {
    Driver *driver = driver_for(object);
    return driver ? driver->own : *(void ***)object;
}

void *const *real_driver_of(handle object) {
    Driver *driver = driver_for(object);
    return driver ? driver->real : *(void ***)object;
}

/* A table may end after the functions of its platform's version. */
static size_t entries_of(handle platform, void **table) {
    char version[1024] = "";
    int major = 0, minor = 0;
    ((Query *)table[at_GetPlatformInfo])(platform, CL_PLATFORM_VERSION, sizeof version, version, 0);
    if (sscanf(version, "OpenCL %d.%d", &major, &minor) != 2) return 0;
    return major > 2 ? ENTRIES_3_0 : major < 2 ? ENTRIES_1_2 : minor ? ENTRIES_2_1 : ENTRIES_2_0;
}

static int protection_at(uintptr_t address) {
    FILE *maps = fopen("/proc/self/maps", "re");
    uintptr_t start, end;
    char mode[5];
    int found = -1;
    if (!maps) return found;
    while (found < 0 && fscanf(maps, "%" SCNxPTR "-%" SCNxPTR " %4s%*[^\n]", &start, &end, mode) == 3)
        if (start <= address && address < end)
            found = PROT_READ | (mode[1] == 'w' ? PROT_WRITE : 0) | (mode[2] == 'x' ? PROT_EXEC : 0);
    fclose(maps);
    return found;
}

/* Sets those of `length` places for which `values` has something, though they be read-only. */
static bool overwrite_all(void **places, void *const *values, size_t length) {
    uintptr_t size = (uintptr_t)sysconf(_SC_PAGESIZE);
    for (size_t i = 0; i < length;) {
        uintptr_t page = (uintptr_t)&places[i] & ~(size - 1);
        int protection = protection_at(page);
        if (protection < 0 || mprotect((void *)page, size, protection | PROT_WRITE)) return false;
        for (; i < length && (uintptr_t)&places[i] < page + size; i++)
            if (values[i]) places[i] = values[i];
        mprotect((void *)page, size, protection);
    }
    return true;
}

bool overwrite(void **place, void *value) { return overwrite_all(place, &value, 1); }

/* A wrapper tells a hook which function it replaces, where the hook's arguments do not. */
static struct {
    AnyFunction *hook;
    void *function;
} wraps[256];
static _Thread_local void *replaced;

#define WRAPPER(index)                                    \
    static intptr_t wrapper_##index(ANY_WORDS(intptr_t)) { \
        replaced = wraps[index].function;                  \
        return wraps[index].hook(ANY_WORDS());             \
    }
#define LISTED(index) wrapper_##index,
#define SIXTEEN(X, high)                                                                       \
    X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)    \
    X(high##8) X(high##9) X(high##a) X(high##b) X(high##c) X(high##d) X(high##e) X(high##f)
#define EACH(X)                                                                                \
    SIXTEEN(X, 0x0) SIXTEEN(X, 0x1) SIXTEEN(X, 0x2) SIXTEEN(X, 0x3) SIXTEEN(X, 0x4)            \
    SIXTEEN(X, 0x5) SIXTEEN(X, 0x6) SIXTEEN(X, 0x7) SIXTEEN(X, 0x8) SIXTEEN(X, 0x9)            \
    SIXTEEN(X, 0xa) SIXTEEN(X, 0xb) SIXTEEN(X, 0xc) SIXTEEN(X, 0xd) SIXTEEN(X, 0xe) SIXTEEN(X, 0xf)
EACH(WRAPPER)
static AnyFunction *const wrappers[LENGTH(wraps)] = {EACH(LISTED)};

/* A function that calls `hook`, for which `take_wrapped` then gives `function`. NULL if all are taken. */
void *wrapped(void *hook, void *function) {
    for (size_t i = 0; i < LENGTH(wraps); i++) {
        if (!wraps[i].hook) wraps[i].hook = (AnyFunction *)hook, wraps[i].function = function;
        if (function == (void *)wrappers[i]) return function;
        if (wraps[i].function == function && (void *)wraps[i].hook == hook) return (void *)wrappers[i];
    }
    return NULL;
}

void *take_wrapped(void) {
    void *function = replaced;
    replaced = NULL;
    return function;
}

static bool patch(void **table, size_t entries) {
    void *values[ENTRIES_3_0];
    for (size_t i = 0; i < entries; i++) values[i] = table[i] ? hooks[i] ?: stand_ins[i] : NULL;
    size_t at = at_CreateContextFromType; /* it is given no object of the driver's */
    if (values[at]) values[at] = wrapped(values[at], table[at]);
    return overwrite_all(table, values, entries);
}

static bool is_patched(void **table) {
    return !table || !table[at_Finish] || table[at_Finish] == hooks[at_Finish];
}

static void **loaders_table(handle object) {
    void ***words = object;
    return (uintptr_t)words[0][0] == ICD2_TAG ? words[1] : NULL;
}

/* Hooks the tables of one of the platform's objects. Gives how many were new, or -1. */
EXPORT int clperf_install(handle platform, handle object) {
    if (!*(void ***)object) return -1;
    void **tables[] = {*(void ***)object, loaders_table(object)};
    int patched = 0;
    lock();
    for (size_t t = 0; t < LENGTH(tables) && patched >= 0; t++) {
        if (is_patched(tables[t])) continue;
        size_t entries = entries_of(platform, tables[t]);
        if (entries && !known_driver(tables[0]) && driver_count < LENGTH(drivers)) {
            Driver *driver = &drivers[driver_count];
            driver->table = tables[0];
            for (size_t i = 0; i < entries; i++)
                if ((driver->real[i] = tables[t][i])) driver->own[i] = stand_ins[i] ?: driver->real[i];
            driver_count++;
        }
        patched = known_driver(tables[0]) && entries && patch(tables[t], entries) ? patched + 1 : -1;
    }
    unlock();
    return patched;
}

/* A query's whole answer, with a 0 after it. It is empty if the query fails. */
Bytes answer(Query *query, handle object, cl_uint name) {
    size_t size = 0;
    if (query(object, name, 0, NULL, &size)) size = 0;
    Bytes bytes = {zeroed(size + 1), size};
    if (size && query(object, name, size, bytes.data, NULL)) bytes.size = 0, *bytes.data = 0;
    return bytes;
}
