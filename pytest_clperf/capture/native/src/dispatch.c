/* Put the hooks into a driver's dispatch tables, and keep the driver's own functions. */
#include "recorder.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* With cl_khr_icd 2.0 a table starts with this tag. A loader that knows it uses a table of its own
   making, to which the object's second word points. Older loaders use the driver's. */
#define ICD2_TAG ((uintptr_t)(sizeof(void *) == 8 ? 0x4F50454E434C3331 : 0x434C3331))

void *hooks[ENTRIES_3_0];

typedef struct {
    void **table;
    void *own[ENTRIES_3_0];
} Driver;

static Driver drivers[32];
static atomic_size_t driver_count;

static Driver *known_driver(void **table) {
    for (size_t i = 0, count = driver_count; i < count; i++)
        if (drivers[i].table == table) return &drivers[i];
    return NULL;
}

void *const *driver_of(handle object) {
    if (!object) return drivers[0].own; /* it will refuse the call as any driver would */
    void **table = *(void ***)object;
    Driver *driver = known_driver(table);
    return driver ? driver->own : table;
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

static bool patch(void **table, size_t entries) {
    uintptr_t size = (uintptr_t)sysconf(_SC_PAGESIZE);
    for (size_t i = 0; i < entries;) {
        uintptr_t page = (uintptr_t)&table[i] & ~(size - 1);
        int protection = protection_at(page);
        if (protection < 0 || mprotect((void *)page, size, protection | PROT_WRITE)) return false;
        for (; i < entries && (uintptr_t)&table[i] < page + size; i++)
            if (hooks[i] && table[i]) table[i] = hooks[i];
        mprotect((void *)page, size, protection);
    }
    return true;
}

static bool is_patched(void **table) {
    return !table || !table[at_Finish] || table[at_Finish] == hooks[at_Finish];
}

static void **loaders_table(handle object) {
    void ***words = object;
    return (uintptr_t)words[0][0] == ICD2_TAG ? words[1] : NULL;
}

EXPORT int clperf_has_loaders_table(handle object) { return loaders_table(object) != NULL; }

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
            drivers[driver_count].table = tables[0];
            memcpy(drivers[driver_count].own, tables[t], entries * sizeof(void *));
            driver_count++;
        }
        patched = known_driver(tables[0]) && entries && patch(tables[t], entries) ? patched + 1 : -1;
    }
    unlock();
    return patched;
}
