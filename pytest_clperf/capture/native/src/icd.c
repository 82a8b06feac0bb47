/* The way into another program: its loader takes this library for the only driver. It loads the
   real driver, hooks it, and hands one platform on. program.py sets these variables:

   CLPERF_RECORD_FOLDER   where to keep the record
   CLPERF_RECORD_DRIVER   the driver's library
   CLPERF_RECORD_DEVICE   "platform device": by index, the only device to show
   CLPERF_RECORD_STAND_IN optional: that device also answers for another type of device
   CLPERF_RECORD_TARGET   optional: the folder of the server whose target the device stands in for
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
static handle shown_platform;
static LookUp *drivers_look_up;

static cl_uint platforms_in(void *library, handle found[MOST], LookUp **look_up) {
    *look_up = library ? (LookUp *)dlsym(library, "clGetExtensionFunctionAddress") : NULL;
    ListPlatforms *list = *look_up ? (ListPlatforms *)(*look_up)("clIcdGetPlatformIDsKHR") : NULL;
    cl_uint length = 0;
    if (!list || list(0, NULL, &length) || length > MOST || list(length, found, NULL)) return 0;
    return length;
}

/* The library of a hooked platform's driver, and the platform's index in it, or -1. */
EXPORT int clperf_locate(handle platform, const char **path) {
    Dl_info where;
    if (!dladdr((void *)DRIVER(platform, GetPlatformInfo), &where)) return -1;
    void *library = dlopen(*path = where.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    handle found[MOST];
    LookUp *look_up;
    int index = (int)platforms_in(library, found, &look_up);
    while (--index >= 0 && found[index] != platform) {}
    if (library) dlclose(library);
    return index;
}

static void show_only(cl_uint index) {
    __auto_type list = DRIVER(shown_platform, GetDeviceIDs);
    handle devices[MOST];
    cl_uint length = 0;
    if (!list || list(shown_platform, CL_DEVICE_TYPE_ALL, MOST, devices, &length)) return;
    if (index >= length || index >= MOST) return;
    clperf_spread_threads(devices[index]);
    clperf_show(&devices[index], 1);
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
    answers_for_another_type = getenv("CLPERF_RECORD_STAND_IN") != NULL;
    sample_from = strtoull(getenv("CLPERF_RECORD_SAMPLE") ?: "0", NULL, 10);
    clperf_keep_sources(getenv("CLPERF_RECORD_SOURCES"));
    start_afresh();
    pthread_atfork(NULL, NULL, start_afresh);
}

static void load_driver(void) {
    const char *driver = getenv("CLPERF_RECORD_DRIVER"), *choice = getenv("CLPERF_RECORD_DEVICE");
    handle found[MOST];
    cl_uint platform, device;
    if (!getenv("CLPERF_RECORD_FOLDER") || !driver || !choice || sscanf(choice, "%u %u", &platform, &device) != 2) return;
    if (platform >= platforms_in(dlopen(driver, RTLD_LAZY | RTLD_LOCAL), found, &drivers_look_up)) return;
    shown_platform = found[platform];
    start_recording();
    if (clperf_install(shown_platform, shown_platform) < 0) flag(UNSEEN_COMMAND);
    show_only(device);
    clperf_stand_in(getenv("CLPERF_RECORD_TARGET"));
    clperf_watch_global_look_ups();
}

static cl_int list_platforms(cl_uint room, handle *found, cl_uint *length) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_driver);
    if (found && room && shown_platform) *found = shown_platform;
    if (length) *length = shown_platform != NULL;
    return shown_platform ? CL_SUCCESS : CL_PLATFORM_NOT_FOUND_KHR;
}

static void *drivers_function(const char *name) { return shown_platform ? drivers_look_up(name) : NULL; }

static cl_int platform_info(handle platform, QUERY) {
    Query *query = DRIVER(platform, GetPlatformInfo);
    if (!query) query = (Query *)drivers_function("clGetPlatformInfo");
    return query(platform, name, size, value, size_out);
}

/* With cl_khr_icd 2.0 the loader fills a table of its own, then gives it to the platform. */
static void *function_for_platform(handle platform, const char *name) {
    __typeof__(&function_for_platform) real = drivers_function("clIcdGetFunctionAddressForPlatformKHR");
    return real ? real(platform, name) : NULL;
}

static cl_int set_dispatch_data(handle platform, void *table) {
    __typeof__(&set_dispatch_data) real = drivers_function("clIcdSetPlatformDispatchDataKHR");
    cl_int status = real ? real(platform, table) : CL_INVALID_VALUE;
    if (!status && clperf_install(platform, platform) < 0) flag(UNSEEN_COMMAND);
    return status;
}

EXPORT void *clGetExtensionFunctionAddress(const char *name) {
    if (!strcmp(name, "clIcdGetPlatformIDsKHR")) return (void *)list_platforms;
    if (!strcmp(name, "clGetPlatformInfo")) return (void *)platform_info;
    if (!strcmp(name, "clIcdGetFunctionAddressForPlatformKHR")) return (void *)function_for_platform;
    if (!strcmp(name, "clIcdSetPlatformDispatchDataKHR")) return (void *)set_dispatch_data;
    return watch_extension(name, drivers_function(name));
}

EXPORT int clperf_is_in_program(void) { return program_folder != NULL; }
