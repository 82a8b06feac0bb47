/* Find the OpenCL loaders among this process's libraries, and the libraries that call them. */
#include "recorder.h"

#include <dlfcn.h>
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

/* A library may have a function's address from before the hooks. Those that are linked to a loader
   get a wrapper's address in its place, wherever their static data holds it. */

typedef struct {
    void *function, *wrapper;
} Redirection;

static bool needs_loader(const struct dl_phdr_info *library) {
    const uintptr_t base = library->dlpi_addr;
    const ElfW(Dyn) *dynamic = NULL, *entry;
    const char *names = NULL;
    for (size_t i = 0; i < library->dlpi_phnum; i++)
        if (library->dlpi_phdr[i].p_type == PT_DYNAMIC) dynamic = (void *)(base + library->dlpi_phdr[i].p_vaddr);
    for (entry = dynamic; entry && entry->d_tag; entry++)
        if (entry->d_tag == DT_STRTAB) names = (char *)entry->d_un.d_ptr + (entry->d_un.d_ptr < base ? base : 0);
    for (entry = dynamic; entry && entry->d_tag; entry++)
        if (entry->d_tag == DT_NEEDED && !strncmp(names + entry->d_un.d_val, "libOpenCL", 9)) return true;
    return false;
}

/* `data` is a list that ends with NULL. */
__attribute__((no_sanitize("address", "thread")))
static int redirect(struct dl_phdr_info *library, size_t size, void *data) {
    (void)size;
    for (size_t i = needs_loader(library) ? library->dlpi_phnum : 0; i--;) {
        const ElfW(Phdr) *part = &library->dlpi_phdr[i];
        if (part->p_type != PT_LOAD || !(part->p_flags & PF_W)) continue;
        uintptr_t start = library->dlpi_addr + part->p_vaddr, end = start + part->p_memsz;
        for (void **place = (void **)(start & -sizeof *place); (uintptr_t)(place + 1) <= end; place++)
            for (const Redirection *wanted = data; *place && wanted->function; wanted++)
                if (*place == wanted->function) overwrite(place, wanted->wrapper);
    }
    return 0;
}

static void *look_up(const char *name) {
    return watch_extension(name, ((__typeof__(&look_up))take_wrapped())(name));
}

static void *look_up_for_platform(handle platform, const char *name) {
    return watch_extension(name, ((__typeof__(&look_up_for_platform))take_wrapped())(platform, name));
}

/* The symbol is changed too, for dlsym and for the libraries that are still to be linked. */
static void replace_exported(void *function, void *hook) {
    Dl_info where;
    ElfW(Sym) *symbol = NULL;
    lock();
    Redirection wanted[2] = {{function, wrapped(hook, function)}};
    unlock();
    if (!wanted->wrapper || wanted->wrapper == function) return;
    if (dladdr1(function, &where, (void **)&symbol, RTLD_DL_SYMENT) && symbol)
        overwrite((void **)&symbol->st_value,
                  (void *)(symbol->st_value + (uintptr_t)wanted->wrapper - (uintptr_t)function));
    dl_iterate_phdr(redirect, wanted);
}

/* A loader's clGetExtensionFunctionAddress goes to the driver past its dispatch table. */
EXPORT void clperf_watch_look_ups(void *function) { replace_exported(function, (void *)look_up); }

static _Atomic(void (*)(void)) first_use;

static cl_int list_platforms(cl_uint room, handle *found, cl_uint *length) {
    __typeof__(&list_platforms) list = take_wrapped();
    void (*start)(void) = atomic_exchange(&first_use, NULL);
    if (start) start();
    cl_int status = list(room, found, length);
    if (status || !shows_target()) return status;
    cl_uint count = list_shown_platforms(room, found);
    if (length) *length = count;
    return CL_SUCCESS;
}

/* With a target, a loader's clGetPlatformIDs lists only the platforms of the devices that stand in. */
EXPORT void clperf_watch_platforms(void *function) { replace_exported(function, (void *)list_platforms); }

/* `start` is called once, before such a loader lists them. */
EXPORT void clperf_on_first_use(void (*start)(void)) { first_use = start; }

/* Once it has listed its devices, PoCL 7 is in the global scope. A library that is linked after that
   gets the driver's look-ups in place of the loader's. */
EXPORT void clperf_watch_global_look_ups(void) {
    void *scope = dlopen(NULL, RTLD_LAZY);
    void *by_name = dlsym(scope, "clGetExtensionFunctionAddress");
    void *by_platform = dlsym(scope, "clGetExtensionFunctionAddressForPlatform");
    if (by_name && !is_loaders(by_name)) replace_exported(by_name, (void *)look_up);
    if (by_platform && !is_loaders(by_platform)) replace_exported(by_platform, (void *)look_up_for_platform);
    dlclose(scope);
}

/* The functions that enqueue or allocate, and that a library may have looked up already. */
EXPORT void clperf_watch_earlier_look_ups(handle platform) {
    static const char *const names[] = {
        "clHostMemAllocINTEL", "clDeviceMemAllocINTEL", "clSharedMemAllocINTEL", "clMemFreeINTEL",
        "clMemBlockingFreeINTEL", "clSetKernelArgMemPointerINTEL", "clEnqueueMemcpyINTEL",
        "clEnqueueMemFillINTEL", "clEnqueueMemsetINTEL", "clEnqueueMigrateMemINTEL",
        "clCreateBufferWithPropertiesINTEL", "clCreateImageWithPropertiesINTEL", "clCreateBufferNV",
        "clCreateCommandBufferKHR", "clEnqueueCommandBufferKHR", "clCreateCommandQueueWithPropertiesKHR",
    };
    Redirection wanted[LENGTH(names) + 1] = {0}, *next = wanted;
    void *(*drivers_look_up)(handle, const char *) = driver_of(platform)[at_GetExtensionFunctionAddressForPlatform];
    for (size_t i = 0; drivers_look_up && i < LENGTH(names); i++) {
        void *function = drivers_look_up(platform, names[i]), *wrapper = watch_extension(names[i], function);
        if (wrapper != function) *next++ = (Redirection){function, wrapper};
    }
    if (next > wanted) dl_iterate_phdr(redirect, wanted);
}
