/* Memory, notes, and what is known of each OpenCL object. */
#pragma once
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "opencl.h"

#define EXPORT __attribute__((visibility("default")))
#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* bytes.c: memory, digests, and notes. A field is a 64-bit length and that many bytes. A note is a
   field that holds fields, of which the first names it. */

typedef struct {
    char *data;
    size_t size;
} Bytes;

void *resized(void *memory, size_t size), *zeroed(size_t size);
/* Adds an element to an array from the heap, and gives its address. */
#define APPEND(array, count) ((array) = grown(array, count, sizeof *(array)), &(array)[(count)++])
void *grown(void *array, size_t count, size_t element_size);
uint64_t mix(uint64_t digest, uint64_t word), digest_of(const void *data, size_t size);
void append(Bytes *to, const void *data, size_t size), clear(Bytes *bytes);
void put(Bytes *to, const void *data, size_t size), put_text(Bytes *to, const char *text);
#define PUT_WORDS(to, ...) put(to, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))
void put_and_free(Bytes *to, Bytes field);
Bytes new_note(const char *kind), copy_of(Bytes bytes); /* a copy has a 0 after it */
Bytes take_field(Bytes *rest);                          /* empty after the last */
uint64_t word_in(Bytes field, size_t index);            /* 0 after the last */

/* objects.c: what is known of each OpenCL object. All of it needs the lock. */

typedef enum {
    NOTHING, CONTEXT, QUEUE, BUFFER, IMAGE, UNKNOWN_MEMORY, POINTER, SAMPLER, PROGRAM, KERNEL, EVENT,
    USER_EVENT, COMMAND_BUFFER, GROUP, TARGET_PROGRAM, TARGET_KERNEL
} Kind;

/* One build of a program. It outlives the program for as long as something describes it. */
typedef struct {
    long references;
    uint64_t serial, digest; /* the digest is the recipe's */
    Bytes recipe;            /* a note for each thing that the compiler was given */
    uint64_t kept_in;        /* the last call whose kept launches hold the recipe */
    /* While it has launched kernels: */
    long slots;
    handle held, context; /* `held` is the program, if the recorder has a reference to it */
    size_t device_index;
    bool binary_is_slow;
    int64_t variables; /* bytes of program scope, or -1 where the driver does not say */
    Bytes binary;
} Build;

typedef struct {
    enum { UNSET, VALUE, LOCAL, OBJECT, ADDRESS } kind;
    uint64_t word; /* a digest of the value, the local size, the handle or the address */
    Bytes value;
} Argument;

typedef struct Object {
    handle key;
    struct Object *next; /* in the table */
    Kind kind;
    uint64_t serial; /* differs between objects that had one address */
    long holds;      /* its maker's references and its children, or UNCOUNTED */
    handle parent;
    uint64_t parent_serial;
    uint64_t call;   /* the last call that used it */
    uint32_t number; /* within that call: a queue's or buffer's number, or a kernel's slot */
    Build *build;
    Bytes owned; /* a kernel's name, or the properties that a queue was asked for */
    Argument *arguments;
    size_t argument_count;
    union {
        struct {
            long user_events; /* made, and not yet set */
            bool has_device_queue;
        } context;
        struct {
            handle device, context;
            cl_flags properties;
            bool forced;
        } queue;
        struct {
            size_t offset, size; /* `offset` is a sub-buffer's */
            cl_flags flags;
            bool opaque, on_host;
            cl_uint carried[2];  /* an image's format, where the device has it in another */
            long mappings;       /* open ones, its sub-buffers' included */
            uint64_t counted_in; /* the call whose unreleased bytes it is among */
            uint64_t blank_in;   /* the call that made it, until a command names it */
            uint64_t digested;   /* the last call whose digest determines the contents */
            uint64_t copied_in, copy; /* the last call that kept its contents, and their digest */
        } memory;
        struct {
            uint64_t binary; /* a digest of the binary that it was made from, or 0 */
        } program;
        struct {
            uint64_t local_arguments, launches;
            bool opaque, has_sample, is_whole; /* the last: all its arguments are known, or cannot be */
        } kernel;
        struct {
            cl_uint type;
            bool waited_for;
        } transfer;
        struct {
            uint64_t launches, variants;
            uint32_t sample;
        } group;
        struct {
            uint64_t build;         /* the server's number for it */
            struct Object *program; /* a kernel's */
            handle runner;          /* the program or kernel that the device has made of it */
            handle variables;
            long kernels;
            bool runner_was_tried, has_handles;
        } target;
    };
} Object;
enum { UNCOUNTED = -1 }; /* it was made before the hooks were there */

void lock(void), unlock(void); /* a thread may take it again */
#define LOCKED(expression) (lock(), (expression), unlock())
void release_after_unlock(cl_int (*release)(handle), handle object);
Object *find_any(handle key), *find(handle key, Kind kind);
Object *remember(handle key, Kind kind, Object *parent); /* with one hold */
Object *find_or_adopt(handle key, Kind kind);
Object *parent_of(const Object *object);
Object *whole_buffer(handle key); /* the buffer, or a sub-buffer's parent */
bool is_memory(const Object *object); /* a cl_mem */
void hold(Object *object), forget(Object *object);
bool drop(Object *object); /* true if that was the last hold */
void drop_for_good(Object *object, void (*gone)(const Object *));
Build *new_build(Bytes recipe), *share_build(Build *build);
void drop_build(Build *build);
