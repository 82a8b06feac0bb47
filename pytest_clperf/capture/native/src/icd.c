/* The way into another program: its loader takes this library for the only driver. It loads the
   real drivers, hooks them, and hands their platforms on. program.py sets these variables:

   CLPERF_RECORD_FOLDER   where to keep the record
   CLPERF_RECORD_DRIVERS  the drivers' libraries, one a line
   CLPERF_RECORD_DEVICE   optional, "platform device": by index, the only device to show
   CLPERF_RECORD_STAND_IN optional: that device also answers for another type of device
   CLPERF_RECORD_TARGET   optional: the folder of the server whose target the devices stand in for
   CLPERF_RECORD_INSPECT  optional: also save the binaries that are slow to get
   CLPERF_RECORD_SAMPLE   optional: after this many launches, time only a sample of those that repeat
   CLPERF_RECORD_KEEP     optional: where to keep the launches
   CLPERF_RECORD_SOURCES  optional: where to leave the source of each binary that is handed out */
#include "recorder.h"

#include <dlfcn.h>
#include <stdio.h>

typedef void *LookUp(const char *name);
typedef cl_int ListPlatforms(cl_uint room, handle *platforms, cl_uint *length);

enum { MOST = 64 };
static handle platforms[MOST], only_device;
static LookUp *look_ups[MOST];
static cl_uint platform_count;

static cl_uint platforms_in(void *library, handle *found, cl_uint room, LookUp **look_up) {
    *look_up = library ? (LookUp *)dlsym(library, "clGetExtensionFunctionAddress") : NULL;
    ListPlatforms *list = *look_up ? (ListPlatforms *)(*look_up)("clIcdGetPlatformIDsKHR") : NULL;
    cl_uint length = 0;
    if (!list || list(0, NULL, &length) || length > room || list(length, found, NULL)) return 0;
    return length;
}

/* The library of a hooked platform's driver, and the platform's index in it, or -1. */
EXPORT int clperf_locate(handle platform, const char **path) {
    Dl_info where;
    if (!dladdr((void *)DRIVER(platform, GetPlatformInfo), &where)) return -1;
    void *library = dlopen(*path = where.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    handle found[MOST];
    LookUp *look_up;
    int index = (int)platforms_in(library, found, MOST, &look_up);
    while (--index >= 0 && found[index] != platform) {}
    if (library) dlclose(library);
    return index;
}

static cl_flags own_type;
static bool stands_in;

/* A device that stands in does so for the first other type that is asked for, and for no more. */
static bool answers_for(cl_flags type) {
    static _Atomic cl_flags other_type;
    if (type & (own_type | CL_DEVICE_TYPE_DEFAULT)) return true;
    if (stands_in) atomic_compare_exchange_strong(&other_type, &(cl_flags){0}, type & -type);
    else flag(REFUSED_DEVICE_TYPE);
    return type & other_type;
}

static cl_int list_only_device(handle platform, cl_flags type, cl_uint room, handle *devices,
                               cl_uint *length) {
    if (!only_device || !(type & CL_DEVICE_TYPE_ORDINARY) || (devices ? !room : !length))
        return DRIVER(platform, GetDeviceIDs)(platform, type, room, devices, length);
    bool found = answers_for(type);
    if (devices && found) *devices = only_device;
    if (length) *length = found;
    return found ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

static handle context_on_device(const intptr_t *properties, cl_flags type, void *notify, void *data,
                                cl_int *error) {
    if (!only_device || !(type & CL_DEVICE_TYPE_ORDINARY))
        return CreateContextFromType(properties, type, notify, data, error);
    take_wrapped();
    if (answers_for(type)) return CreateContext(properties, 1, &only_device, notify, data, error);
    if (error) *error = CL_DEVICE_NOT_FOUND;
    return NULL;
}

static void choose_device(cl_uint index) {
    handle devices[MOST];
    cl_uint length = 0;
    if (!DRIVER(*platforms, GetDeviceIDs)(platforms[0], CL_DEVICE_TYPE_ALL, MOST, devices, &length) && index < length &&
        index < MOST && ASK(GetDeviceInfo, devices[index], CL_DEVICE_TYPE, own_type))
        clperf_spread_threads(only_device = devices[index]);
}

static char *keep_folder;

/* At the start, and in a forked child, which has a record of its own. */
static void start_afresh(void) {
    log_forget();
    sampling_forget();
    lock();
    kernels_forget();
    queues_end();
    call_start(NULL);
    if (keep_folder) keep_begin(keep_folder);
    unlock();
}

static char *setting(const char *name) { return getenv(name) ? strdup(getenv(name)) : NULL; }

static void start_recording(void) {
    program_folder = setting("CLPERF_RECORD_FOLDER");
    keep_folder = setting("CLPERF_RECORD_KEEP");
    inspecting = getenv("CLPERF_RECORD_INSPECT") != NULL;
    stands_in = getenv("CLPERF_RECORD_STAND_IN") != NULL;
    sample_from = strtoull(getenv("CLPERF_RECORD_SAMPLE") ?: "0", NULL, 10);
    clperf_keep_sources(getenv("CLPERF_RECORD_SOURCES"));
    start_afresh();
    pthread_atfork(NULL, NULL, start_afresh);
}

static void load_drivers(void) {
    const char *drivers = getenv("CLPERF_RECORD_DRIVERS"), *choice = getenv("CLPERF_RECORD_DEVICE");
    if (!getenv("CLPERF_RECORD_FOLDER") || !drivers) return;
    char *names = strdup(drivers), *rest;
    for (char *name = strtok_r(names, "\n", &rest); name; name = strtok_r(NULL, "\n", &rest)) {
        LookUp *look_up;
        cl_uint added = platforms_in(dlopen(name, RTLD_LAZY | RTLD_LOCAL),
                                     platforms + platform_count, MOST - platform_count, &look_up);
        while (added--) look_ups[platform_count++] = look_up;
    }
    free(names);
    cl_uint platform, device;
    bool chosen = choice && sscanf(choice, "%u %u", &platform, &device) == 2 &&
                  platform < platform_count;
    if (chosen) {
        platforms[0] = platforms[platform], look_ups[0] = look_ups[platform], platform_count = 1;
    }
    if (chosen && !getenv("CLPERF_RECORD_TARGET")) {
        hooks[at_GetDeviceIDs] = (void *)list_only_device;
        hooks[at_CreateContextFromType] = (void *)context_on_device;
    }
    start_recording();
    for (cl_uint i = 0; i < platform_count; i++)
        if (clperf_install(platforms[i], platforms[i]) < 0) flag(UNSEEN_COMMAND);
    if (chosen && DRIVER(platforms[0], GetDeviceIDs)) choose_device(device);
    clperf_show(&only_device, only_device != NULL);
    clperf_stand_in(getenv("CLPERF_RECORD_TARGET"));
    clperf_watch_global_look_ups();
}

static cl_int list_platforms(cl_uint room, handle *found, cl_uint *length) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_drivers);
    for (cl_uint i = 0; found && i < room && i < platform_count; i++) found[i] = platforms[i];
    if (length) *length = platform_count;
    return platform_count ? CL_SUCCESS : CL_PLATFORM_NOT_FOUND_KHR;
}

static void *function_of(handle platform, const char *name) {
    for (cl_uint i = 0; i < platform_count; i++)
        if (platforms[i] == platform) return look_ups[i](name);
    return NULL;
}

static cl_int platform_info(handle platform, QUERY) {
    Query *query = DRIVER(platform, GetPlatformInfo);
    if (!query) query = (Query *)function_of(platform, "clGetPlatformInfo");
    return query(platform, name, size, value, size_out);
}

/* With cl_khr_icd 2.0 the loader fills a table of its own, then gives it to the platform. */
static void *function_for_platform(handle platform, const char *name) {
    __typeof__(&function_for_platform) real =
        function_of(platform, "clIcdGetFunctionAddressForPlatformKHR");
    return real ? real(platform, name) : NULL;
}

static cl_int set_dispatch_data(handle platform, void *table) {
    __typeof__(&set_dispatch_data) real = function_of(platform, "clIcdSetPlatformDispatchDataKHR");
    cl_int status = real ? real(platform, table) : CL_INVALID_VALUE;
    if (!status && clperf_install(platform, platform) < 0) flag(UNSEEN_COMMAND);
    return status;
}

EXPORT void *clGetExtensionFunctionAddress(const char *name) {
    if (!strcmp(name, "clIcdGetPlatformIDsKHR")) return (void *)list_platforms;
    if (!strcmp(name, "clGetPlatformInfo")) return (void *)platform_info;
    if (!strcmp(name, "clIcdGetFunctionAddressForPlatformKHR")) return (void *)function_for_platform;
    if (!strcmp(name, "clIcdSetPlatformDispatchDataKHR")) return (void *)set_dispatch_data;
    void *function = NULL;
    for (cl_uint i = 0; !function && i < platform_count; i++) function = look_ups[i](name);
    return watch_extension(name, function);
}

EXPORT int clperf_is_in_program(void) { return program_folder != NULL; }
