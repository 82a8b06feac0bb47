/* With a target, the chosen devices are the only ones, and they answer and allocate as it does. */
#include "recorder.h"

static handle shown[64];
static atomic_size_t shown_count;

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

/* A loader may take a hidden platform for its default, which then has the first shown device. */
static cl_int list_shown_devices(handle platform, cl_flags type, cl_uint room, handle *devices, cl_uint *length) {
    cl_uint count = 0;
    if (devices ? !room : !length) return CL_INVALID_VALUE;
    if (!(type & (CL_DEVICE_TYPE_ORDINARY | CL_DEVICE_TYPE_CUSTOM))) return CL_INVALID_DEVICE_TYPE;
    if (type & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_DEFAULT)) {
        for (size_t i = 0; i < shown_count && !(count && type == CL_DEVICE_TYPE_DEFAULT); i++)
            if (platform_of(shown[i]) == platform && count++ < room && devices) devices[count - 1] = shown[i];
        if (!count && ++count && devices) *devices = *shown;
    }
    if (length) *length = count;
    return count ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

bool shows_target(void) { return meets_target() && shown_count; }

HOOK(cl_int, GetDeviceIDs, handle platform, cl_flags type, cl_uint room, handle *devices, cl_uint *length) {
    return (shows_target() ? list_shown_devices : DRIVER(platform, GetDeviceIDs))(platform, type, room, devices, length);
}

handle context_on_target(const intptr_t *properties, cl_flags type, void *notify, void *data, cl_int *error) {
    handle platform = NULL, devices[LENGTH(shown)];
    cl_uint length;
    for (; properties && *properties; properties += 2)
        if (*properties == CL_CONTEXT_PLATFORM) platform = (handle)properties[1];
    cl_int status = list_shown_devices(platform, type, LENGTH(devices), devices, &length);
    if (status) return refused(status, error);
    intptr_t own[] = {CL_CONTEXT_PLATFORM, (intptr_t)platform_of(*devices), 0};
    return DRIVER(*devices, CreateContext)(own, length, devices, notify, data, error);
}

HOOK(cl_int, GetPlatformInfo, handle platform, QUERY) {
    if (meets_target()) return ask_query(new_note("platform"), name, size, value, size_out);
    return DRIVER(platform, GetPlatformInfo)(platform, name, size, value, size_out);
}

cl_int target_info(QUERY) { return ask_query(new_note("device"), name, size, value, size_out); }

cl_int check_allocation(size_t size) {
    uint64_t advertised = 0;
    if (!meets_target()) return CL_SUCCESS;
    if (!target_info(CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof advertised, &advertised, NULL) && size <= advertised)
        return CL_SUCCESS;
    Bytes request = new_note("allocation");
    PUT_WORDS(&request, size);
    return ask(request, NULL);
}

/* `made` is what the driver gave for an allocation that the target would allow. */
handle explain_allocation(handle made, size_t size, const cl_int *error) {
    bool is_short = !error || *error == CL_INVALID_BUFFER_SIZE || *error == CL_MEM_OBJECT_ALLOCATION_FAILURE;
    if (made || !size || !is_short || !meets_target()) return made;
    Bytes request = new_note("shortage");
    PUT_WORDS(&request, size);
    ask(request, NULL);
    return NULL;
}

STAND_IN(handle, CreateBuffer, handle context, cl_flags flags, size_t size, void *host, cl_int *error) {
    cl_int status = check_allocation(size);
    if (status) return refused(status, error);
    return explain_allocation(REAL(context, CreateBuffer)(context, flags, size, host, error), size, error);
}

STAND_IN(handle, CreateSubBuffer, handle parent, cl_flags flags, cl_uint type, const size_t *region, cl_int *error) {
    cl_uint bits = 0;
    if (meets_target() && region && !target_info(CL_DEVICE_MEM_BASE_ADDR_ALIGN, sizeof bits, &bits, NULL) &&
        bits >= 8 && *region % (bits / 8)) {
        Bytes request = new_note("misaligned");
        PUT_WORDS(&request, *region);
        cl_int status = ask(request, NULL);
        if (status) return refused(status, error);
    }
    return REAL(parent, CreateSubBuffer)(parent, flags, type, region, error);
}
