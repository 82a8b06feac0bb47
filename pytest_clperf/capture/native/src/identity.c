/* In a recorded program, and with a target, the chosen devices are the only ones. With a target, they
   also answer and allocate as it does. */
#include "recorder.h"

static handle shown[64];
static atomic_size_t shown_count;
bool answers_for_another_type;

EXPORT void clperf_show(const handle *devices, size_t length) {
    if (length > LENGTH(shown)) length = LENGTH(shown);
    memcpy(shown, devices, length * sizeof *devices);
    shown_count = length;
}

static handle platform_of(handle device) {
    handle platform;
    return ASK(GetDeviceInfo, device, CL_DEVICE_PLATFORM, platform) ? platform : NULL;
}

cl_uint list_shown_platforms(cl_uint room, handle *found) {
    cl_uint count = 0;
    for (size_t i = 0; i < shown_count; i++) { /* a platform's devices come together */
        if (i && platform_of(shown[i]) == platform_of(shown[i - 1])) continue;
        if (found && count < room) found[count] = platform_of(shown[i]);
        count++;
    }
    return count;
}

/* A program's device may answer for the first other type that is asked for, and for no more. */
static bool answers_for(cl_flags type) {
    static _Atomic cl_flags other_type;
    cl_flags own_type = CL_DEVICE_TYPE_GPU;
    if (!meets_target()) (void)ASK(GetDeviceInfo, *shown, CL_DEVICE_TYPE, own_type);
    if (type & (own_type | CL_DEVICE_TYPE_DEFAULT)) return true;
    if (meets_target()) return false;
    if (answers_for_another_type) atomic_compare_exchange_strong(&other_type, &(cl_flags){0}, type & -type);
    else flag(REFUSED_DEVICE_TYPE);
    return type & other_type;
}

static cl_int list_shown_devices(handle platform, cl_flags type, cl_uint room, handle *devices, cl_uint *length) {
    if (devices ? !room : !length) return CL_INVALID_VALUE;
    if (!(type & (CL_DEVICE_TYPE_ORDINARY | CL_DEVICE_TYPE_CUSTOM))) return CL_INVALID_DEVICE_TYPE;
    if (length) *length = 0;
    if (!answers_for(type)) return CL_DEVICE_NOT_FOUND;
    /* A loader may take a hidden platform for its default, which then has the first shown device. */
    handle found[LENGTH(shown)] = {*shown};
    cl_uint count = 0;
    for (size_t i = 0; i < shown_count; i++)
        if (platform_of(shown[i]) == platform) found[count++] = shown[i];
    if (!count || type == CL_DEVICE_TYPE_DEFAULT) count = 1;
    if (devices) memcpy(devices, found, (count < room ? count : room) * sizeof *found);
    if (length) *length = count;
    return CL_SUCCESS;
}

bool shows_target(void) { return meets_target() && shown_count; }

bool shows_chosen(cl_flags type) {
    return shows_target() || (program_folder && shown_count && type & CL_DEVICE_TYPE_ORDINARY);
}

HOOK(cl_int, GetDeviceIDs, handle platform, cl_flags type, cl_uint room, handle *devices, cl_uint *length) {
    __auto_type list = shows_chosen(type) ? list_shown_devices : DRIVER(platform, GetDeviceIDs);
    return list(platform, type, room, devices, length);
}

handle context_on_shown(const intptr_t *properties, cl_flags type, void *notify, void *data, cl_int *error) {
    handle platform = NULL, devices[LENGTH(shown)];
    cl_uint length;
    for (const intptr_t *pair = properties; pair && *pair; pair += 2)
        if (*pair == CL_CONTEXT_PLATFORM) platform = (handle)pair[1];
    cl_int status = list_shown_devices(platform, type, LENGTH(devices), devices, &length);
    if (status) return refused(status, error);
    intptr_t own[] = {CL_CONTEXT_PLATFORM, (intptr_t)platform_of(*devices), 0};
    return DRIVER(*devices, CreateContext)(meets_target() ? own : properties, length, devices, notify, data, error);
}

HOOK(cl_int, GetPlatformInfo, handle platform, QUERY) {
    if (meets_target()) return ask_query(new_note("platform"), name, size, value, size_out);
    return DRIVER(platform, GetPlatformInfo)(platform, name, size, value, size_out);
}

cl_int target_info(QUERY) { return ask_query(new_note("device"), name, size, value, size_out); }

static cl_int ask_about(const char *kind, size_t bytes) {
    Bytes request = new_note(kind);
    PUT_WORDS(&request, bytes);
    return ask(request, NULL);
}

cl_int check_allocation(size_t size) {
    uint64_t advertised = 0;
    if (meets_target()) target_info(CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof advertised, &advertised, NULL);
    return meets_target() && size > advertised ? ask_about("allocation", size) : CL_SUCCESS;
}

/* `made` is what the driver gave for an allocation that the target would allow. */
handle explain_allocation(handle made, size_t size, const cl_int *error) {
    bool is_short = !error || *error == CL_INVALID_BUFFER_SIZE || *error == CL_MEM_OBJECT_ALLOCATION_FAILURE;
    if (!made && size && is_short && meets_target()) ask_about("shortage", size);
    return made;
}

/* Of a sub-buffer. */
cl_int check_origin(size_t origin) {
    cl_uint bits = 0;
    if (meets_target()) target_info(CL_DEVICE_MEM_BASE_ADDR_ALIGN, sizeof bits, &bits, NULL);
    return bits >= 8 && origin % (bits / 8) ? ask_about("misaligned", origin) : CL_SUCCESS;
}
