/* Allocations, and the bytes that a call has made and not released. */
#include "recorder.h"

#include <search.h>

/* Memory that has a parent is a view of it, and no allocation. */
Object *new_memory(handle key, Kind kind, Object *parent, cl_flags flags, size_t size) {
    bool is_view = parent != NULL;
    Object *object = remember(key, kind, parent);
    object->memory.size = size;
    object->memory.flags = flags;
    /* Host memory can change, or be part of another buffer, without any command. */
    object->memory.opaque = kind != BUFFER || flags & CL_MEM_USE_HOST_PTR;
    if (is_view || !is_open()) return object;
    object->memory.counted_in = recording;
    call->counts[ALLOCATIONS]++;
    call->counts[ALLOCATED_BYTES] += size;
    call->counts[UNRELEASED_BYTES] += size;
    if (flags & CL_MEM_COPY_HOST_PTR) {
        call->counts[TRANSFERS]++;
        call->counts[BYTES_TO_DEVICE] += size;
        call->created_bytes += size;
    } else if (kind != POINTER && !(flags & CL_MEM_USE_HOST_PTR)) {
        /* Its contents are undefined, and so no input. */
        object->memory.digested = object->memory.blank_in = recording;
    }
    return object;
}

void memory_gone(const Object *object) {
    if (recording && object->memory.counted_in == recording)
        call->counts[UNRELEASED_BYTES] -= object->memory.size;
}

/* Shared virtual memory and unified shared memory are known by their addresses. */

typedef struct {
    uintptr_t start, end;
} Range;

static void *ranges; /* a search tree, in which ranges that overlap are equal */

static int compare(const void *left, const void *right) {
    const Range *a = left, *b = right;
    return a->end <= b->start ? -1 : b->end <= a->start;
}

static void remove_overlapping(Range range) {
    for (Range **found; (found = tfind(&range, &ranges, compare));) {
        Range *old = *found;
        drop_for_good(find((handle)old->start, POINTER), memory_gone);
        tdelete(old, &ranges, compare);
        free(old);
    }
}

static Range byte_at(const void *address) { return (Range){(uintptr_t)address, (uintptr_t)address + 1}; }

Object *new_pointer(void *address, size_t size) {
    Range *range = resized(NULL, sizeof *range);
    *range = (Range){(uintptr_t)address, (uintptr_t)address + (size ? size : 1)};
    remove_overlapping(*range);
    tsearch(range, &ranges, compare);
    return new_memory(address, POINTER, NULL, 0, size);
}

Object *pointer_at(const void *address) {
    Range byte = byte_at(address), **found = tfind(&byte, &ranges, compare);
    return found ? find((handle)(*found)->start, POINTER) : NULL;
}

void free_pointer(void *address) { remove_overlapping(byte_at(address)); }
