/* List the libraries of this process, among which the self-test looks for OpenCL loaders. */
#include "recorder.h"

#include <link.h>

static int read_loads(struct dl_phdr_info *library, size_t size, void *loads) {
    (void)size;
    *(uint64_t *)loads = library->dlpi_adds;
    return 1;
}

/* A number that changes whenever a library is loaded. */
EXPORT uint64_t clperf_loads(void) {
    uint64_t loads = 0;
    dl_iterate_phdr(read_loads, &loads);
    return loads;
}

typedef struct {
    size_t skip;
    const char *path;
} Search;

static int match_loader(struct dl_phdr_info *library, size_t size, void *data) {
    (void)size;
    Search *search = data;
    if (strncmp(basename(library->dlpi_name), "libOpenCL", 9) || search->skip--) return 0;
    search->path = library->dlpi_name;
    return 1;
}

/* The path of a loader, or NULL after the last. */
EXPORT const char *clperf_loader(size_t index) {
    Search search = {index, NULL};
    dl_iterate_phdr(match_loader, &search);
    return search.path;
}
