/* What is asked of a device, and the end of a sub-device. */
#include "recorder.h"

enum { GRACE_NS = 1000 * 1000 * 1000 };

static struct {
    handle device;
    uint64_t due;
} *released;
static size_t released_count;

/* A sub-device may be released at any time, and the device that it is part of never is. */
handle root_of(handle device) {
    for (handle parent; ASK(GetDeviceInfo, device, CL_DEVICE_PARENT_DEVICE, parent) && parent;)
        device = parent;
    return device;
}

bool is_pocl(handle device) {
    handle platform;
    char name[256];
    return ASK(GetDeviceInfo, device, CL_DEVICE_PLATFORM, platform) &&
           ASK(GetPlatformInfo, platform, CL_PLATFORM_NAME, name) &&
           !strcmp(name, "Portable Computing Language");
}

/* PoCL frees a sub-device that its queues still use, and a driver's thread reads it after clFinish has
   returned. A thread that is bound to a core is often that late. So one reference is kept for a while
   after each release: the count cannot tell which is the program's last, since a context may hold one. */
HOOK(cl_int, ReleaseDevice, handle device) {
    if (!is_pocl(device) || root_of(device) == device) return DRIVER(device, ReleaseDevice)(device);
    lock();
    uint64_t now = monotonic_ns();
    size_t kept = 0;
    for (size_t i = 0; i < released_count; i++)
        if (released[i].device != device && released[i].due > now) released[kept++] = released[i];
        else release_after_unlock(DRIVER(released[i].device, ReleaseDevice), released[i].device);
    released_count = kept;
    *APPEND(released, released_count) = (__typeof__(*released)){device, now + GRACE_NS};
    unlock();
    return CL_SUCCESS;
}

HOOK(cl_int, GetDeviceInfo, handle device, QUERY) {
    if (meets_target() && name != CL_DEVICE_PLATFORM && name != CL_DEVICE_PARENT_DEVICE)
        return target_info(name, size, value, size_out);
    cl_int status = DRIVER(device, GetDeviceInfo)(device, name, size, value, size_out);
    if (status || !value || name != CL_DEVICE_REFERENCE_COUNT) return status;
    lock();
    for (size_t i = 0; i < released_count; i++) *(cl_uint *)value -= released[i].device == device;
    unlock();
    return status;
}
