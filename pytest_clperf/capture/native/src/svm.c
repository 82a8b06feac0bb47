/* Hooks for shared virtual memory. Its allocations are kept, to tell which way a copy goes. */
#include "recorder.h"

#include <search.h>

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
        tdelete(old, &ranges, compare);
        free(old);
    }
}

static Range byte_at(const void *pointer) { return (Range){(uintptr_t)pointer, (uintptr_t)pointer + 1}; }

static void freed(void *pointer) {
    lock();
    remove_overlapping(byte_at(pointer));
    unlock();
}

static unsigned direction_of_copy(const void *to, const void *from) {
    Range target = byte_at(to), source = byte_at(from);
    lock();
    bool to_svm = tfind(&target, &ranges, compare), from_svm = tfind(&source, &ranges, compare);
    unlock();
    return to_svm && from_svm ? ON_DEVICE : to_svm ? TO_DEVICE : from_svm ? FROM_DEVICE : SOMEWHERE;
}

HOOK(void *, SVMAlloc, handle context, cl_flags flags, size_t size, cl_uint alignment) {
    void *pointer = DRIVER(context, SVMAlloc)(context, flags, size, alignment);
    if (!pointer) return NULL;
    count_allocation(0, size);
    Range *range = resized(NULL, sizeof *range);
    *range = (Range){(uintptr_t)pointer, (uintptr_t)pointer + size};
    lock();
    remove_overlapping(*range);
    tsearch(range, &ranges, compare);
    unlock();
    return pointer;
}

HOOK(void, SVMFree, handle context, void *pointer) {
    freed(pointer);
    DRIVER(context, SVMFree)(context, pointer);
}

HOOK(cl_int, EnqueueSVMFree, handle queue, cl_uint length, void **pointers, void *callback,
     void *data, EVENTS) {
    for (cl_uint i = 0; pointers && i < length; i++) freed(pointers[i]);
    return DRIVER(queue, EnqueueSVMFree)(
        queue, length, pointers, callback, data, wait_count, wait_list, event);
}

HOOK(cl_int, EnqueueSVMMemcpy, handle queue, cl_uint blocking, void *to, const void *from,
     size_t size, EVENTS) {
    Command c = {.what = svm_memcpy, .blocking = blocking, .bytes = size};
    if (BEFORE(c)) flag(NO_SEQUENCE);
    if (c.call) c.direction = direction_of_copy(to, from);
    return after(&c, DRIVER(queue, EnqueueSVMMemcpy)(
        queue, blocking, to, from, size, wait_count, wait_list, event));
}

HOOK(cl_int, EnqueueSVMMemFill, handle queue, void *pointer, const void *pattern,
     size_t pattern_size, size_t size, EVENTS) {
    Command c = {.what = svm_memfill, .direction = ON_DEVICE, .bytes = size};
    if (BEFORE(c)) flag(NO_SEQUENCE);
    return after(&c, DRIVER(queue, EnqueueSVMMemFill)(
        queue, pointer, pattern, pattern_size, size, wait_count, wait_list, event));
}

HOOK(cl_int, EnqueueSVMMap, handle queue, cl_uint blocking, cl_flags flags, void *pointer,
     size_t size, EVENTS) {
    Command c = {
        .what = svm_map, .direction = direction_of_map(flags), .blocking = blocking, .bytes = size};
    if (BEFORE(c)) flag(NO_SEQUENCE);
    return after(&c, DRIVER(queue, EnqueueSVMMap)(
        queue, blocking, flags, pointer, size, wait_count, wait_list, event));
}

HOOK(cl_int, EnqueueSVMUnmap, handle queue, void *pointer, EVENTS) {
    Command c = {.what = svm_unmap};
    if (BEFORE(c)) flag(NO_SEQUENCE);
    return after(&c, DRIVER(queue, EnqueueSVMUnmap)(queue, pointer, wait_count, wait_list, event));
}

HOOK(cl_int, EnqueueSVMMigrateMem, handle queue, cl_uint length, const void **pointers,
     const size_t *sizes, cl_flags flags, EVENTS) {
    Command c = {.what = svm_migratemem};
    if (BEFORE(c)) flag(NO_SEQUENCE);
    return after(&c, DRIVER(queue, EnqueueSVMMigrateMem)(
        queue, length, pointers, sizes, flags, wait_count, wait_list, event));
}
