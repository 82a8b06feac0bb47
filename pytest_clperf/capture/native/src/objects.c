/* A hash table of OpenCL objects by address. No reference is held, and releases are not watched:
   an entry stays until a new object is made at its address. */
#include "recorder.h"

#include <stdio.h>

/* Never held while the driver may block or call back. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static Object **table;
static size_t capacity, used;
static uint64_t serial;

void lock(void) { pthread_mutex_lock(&mutex); }
void unlock(void) { pthread_mutex_unlock(&mutex); }

__attribute__((constructor)) static void survive_fork(void) { pthread_atfork(lock, unlock, unlock); }

void *resized(void *memory, size_t size) {
    if ((memory = realloc(memory, size ? size : 1))) return memory;
    fputs("pytest-clperf: the recorder is out of memory\n", stderr);
    abort();
}

void *grown(void *array, size_t count, size_t element_size) {
    if (count < 64) return count || array ? array : resized(NULL, 64 * element_size);
    return count & (count - 1) ? array : resized(array, 2 * count * element_size);
}

/* Open addressing with linear probing. */
static Object **place_of(handle key) {
    size_t i = (size_t)((uintptr_t)key * UINT64_C(0x9E3779B97F4A7C15) >> 32);
    while (table[i &= capacity - 1] && table[i]->key != key) i++;
    return &table[i];
}

static void grow(void) {
    Object **old = table;
    size_t old_capacity = capacity;
    capacity = capacity ? 2 * capacity : 1024;
    table = memset(resized(NULL, capacity * sizeof *table), 0, capacity * sizeof *table);
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i]) *place_of(old[i]->key) = old[i];
    free(old);
}

Object *find(handle key, Kind kind) {
    Object *object = table ? *place_of(key) : NULL;
    return object && object->kind == kind ? object : NULL;
}

void forget(handle key) {
    Object *object = table ? *place_of(key) : NULL;
    if (!object) return;
    if (object->kind == KERNEL) free(object->kernel.name);
    free(object->owned);
    memset(object, 0, sizeof *object);
    object->key = key;
}

Object *remember(handle key, Kind kind) {
    if (2 * used >= capacity) grow();
    Object **place = place_of(key);
    if (*place) {
        forget(key);
    } else {
        *place = memset(resized(NULL, sizeof(Object)), 0, sizeof(Object));
        used++;
    }
    (*place)->key = key;
    (*place)->kind = kind;
    (*place)->serial = ++serial;
    return *place;
}

Object *find_or_remember(handle key, Kind kind) {
    Object *object = find(key, kind);
    return object ? object : remember(key, kind);
}

Object *whole_buffer(handle key) {
    Object *buffer = find(key, BUFFER);
    return buffer && buffer->buffer.parent ? find(buffer->buffer.parent, BUFFER) : buffer;
}
