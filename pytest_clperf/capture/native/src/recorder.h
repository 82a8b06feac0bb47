/* What the recorder's files share. Call, Record and Launched are also declared in library.py. */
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

/* dispatch.c: the drivers' dispatch tables. */

extern void *hooks[ENTRIES_3_0];
void *const *driver_of(handle object);
EXPORT int clperf_install(handle platform, handle object);

/* The driver's own function, whether or not it is hooked. */
#define DRIVER(object, function) ((__typeof__(&function))driver_of(object)[at_##function])
#define ASK(function, object, name, value) \
    (DRIVER(object, function)(object, name, sizeof(value), &(value), NULL) == CL_SUCCESS)
/* Defines the function that replaces the driver's. */
#define HOOK(type, function, ...)                                    \
    type function(__VA_ARGS__);                                      \
    __attribute__((constructor)) static void list_##function(void) { \
        hooks[at_##function] = (void *)function;                     \
    }                                                                \
    type function(__VA_ARGS__)

/* objects.c: what is known of each OpenCL object. All of it needs the lock. */

typedef enum {
    NOTHING, CONTEXT, QUEUE, BUFFER, OPAQUE_MEMORY, PROGRAM, KERNEL, EVENT, USER_EVENT
} Kind;

typedef struct {
    enum { BYTES, LOCAL, MEMORY, OPAQUE } kind;
    uint64_t value; /* a digest of the bytes, the local size, or the handle */
} Argument;

typedef struct Object {
    handle key;
    Kind kind;
    uint64_t serial; /* differs between objects that had one address, and between builds */
    uint64_t call;   /* the last call that used it */
    uint32_t number; /* within that call: a queue's or buffer's number, or a kernel's slot */
    void *owned;     /* a kernel's arguments, or the properties that a queue was asked for */
    size_t owned_size;
    union {
        struct {
            handle device;
            cl_flags properties;
            bool forced, context_is_known;
        } queue;
        struct {
            handle parent;
            size_t offset, size;
            cl_flags flags;
            uint64_t digested; /* the last call whose digest determines the contents */
            long mappings;     /* open ones, its sub-buffers' included */
        } buffer;
        struct {
            handle program;
            char *name;
            bool opaque;
        } kernel;
        struct {
            cl_uint type;
            bool waited_for;
        } transfer;
    };
} Object;

void lock(void), unlock(void);
Object *find(handle key, Kind kind);
Object *remember(handle key, Kind kind);
Object *find_or_remember(handle key, Kind kind);
Object *whole_buffer(handle key); /* the buffer, or a sub-buffer's parent */
void forget(handle key);
void *resized(void *memory, size_t size);
/* Adds an element to an array from the heap, and gives its address. */
#define APPEND(array, count) ((array) = grown(array, count, sizeof *(array)), &(array)[(count)++])
void *grown(void *array, size_t count, size_t element_size);

/* call.c: the call that is being recorded. */

/* In the order of metrics.COUNTS. */
enum {
    LAUNCHES, TRANSFERS, BYTES_TO_DEVICE, BYTES_FROM_DEVICE, BYTES_ON_DEVICE, ALLOCATIONS,
    ALLOCATED_BYTES, BUILDS, KERNELS_CREATED, WAITS, COUNTS
};
enum {
    NO_SEQUENCE = 1, NO_INPUTS = 2, NO_PROFILING = 4, UNSEEN_COMMAND = 8, UNKNOWN_DIRECTION = 16,
    LOG_FULL = 32
};

typedef struct {
    uint64_t counts[COUNTS];
    uint64_t commands, queues, flags, sequence, inputs;
    uint64_t other_device; /* a device that ran a command and is not the timer's */
    int64_t status;        /* the first error in waiting for it */
    uint64_t empty, empty_dimensions, empty_size[3]; /* an empty launch's `what` and geometry */
} Call;

#define TRANSFER_NAMES(X)                                                                     \
    X(read_buffer) X(write_buffer) X(copy_buffer) X(fill_buffer) X(read_buffer_rect)          \
    X(write_buffer_rect) X(copy_buffer_rect) X(read_image) X(write_image) X(copy_image)       \
    X(fill_image) X(copy_image_to_buffer) X(copy_buffer_to_image) X(map_buffer) X(map_image)  \
    X(unmap) X(migrate_mem_objects) X(svm_memcpy) X(svm_memfill) X(svm_map) X(svm_unmap)      \
    X(svm_migratemem) X(acquire_gl_objects) X(release_gl_objects)
#define AS_CONSTANT(name) name,
enum { TRANSFER_NAMES(AS_CONSTANT) launch };
enum { TO_DEVICE = 1, FROM_DEVICE = 2, ON_DEVICE = 4, SOMEWHERE = 8 };

/* A command on its way through a hook. */
typedef struct {
    uint32_t what;
    unsigned direction; /* 0 for a command that counts as no transfer */
    bool blocking;
    size_t bytes;
    const size_t *region; /* in place of `bytes`, for a rectangle or an image */
    handle image, kernel;
    cl_uint dimensions;
    const size_t *global, *local;
    /* Set by `before`: */
    uint64_t call;
    handle queue, own_event, *event;
    cl_uint wait_count;
    const handle *wait_list;
} Command;

extern _Atomic uint64_t recording; /* the number of the call, or 0 outside one */
extern Call *call;
extern atomic_long user_events; /* made, and not yet set */
bool before(Command *command, handle queue, cl_uint wait_count, const handle *, handle **event);
cl_int after(Command *command, cl_int status);
#define BEFORE(command) before(&(command), queue, wait_count, wait_list, &event)
void count(int which, uint64_t amount);
void flag(uint64_t flags);
void queue_released(handle queue);

/* queues.c */

Object *queue_object(handle queue);
void host_waited(void);

/* buffers.c */

void count_allocation(cl_flags flags, size_t size);
unsigned direction_of_map(cl_flags flags);

/* log.c: the commands of the calls that have not been read. */

typedef struct Record {
    uint32_t what; /* a transfer, or `launch` plus the kernel's slot */
    uint32_t queue;
    int32_t status;
    uint32_t unused;
    uint64_t times[4];
    union {
        struct {
            handle event;
            struct Record *next; /* among those that still hold an event */
        };
        uint64_t padding[2];
    };
} Record;

Record *log_append(Record record);
bool log_has_ended(const Record *record);
size_t log_retire(size_t patience);
void log_retire_if_due(void), log_postpone_retiring(void);
void log_wait(void), log_clear(void), log_forget(void);

/* kernels.c: the kernels that were launched. */

typedef struct {
    uint64_t global[3], local[3]; /* 0 beyond the launch's dimensions, or with no local size */
    uint64_t dimensions;
    int64_t private_memory, local_memory; /* -1 where the driver does not say */
    uint64_t program, build, device, call;
    uint64_t name, identity;
    uint64_t kernel_serial, local_arguments;
} Launched;

uint32_t slot_of(const Command *command, handle device, handle *replaced_program);
EXPORT const Launched *clperf_launched(size_t slot);
void kernels_clear(void), kernels_forget(void);

/* digest.c: digests of a call's commands and of their data. */

uint64_t digest_of(const void *data, size_t size);
void digest_begin(size_t limit), digest_command(const Command *, const Object *queue);
void digest_words(const size_t *words, size_t count);
#define DIGEST(...) digest_words((size_t[]){__VA_ARGS__}, LENGTH(((size_t[]){__VA_ARGS__})))
typedef enum { NAMED, READ, CHANGED_BY_HOST } Use;
void digest_buffer(const Command *, handle buffer, Use use);
void digest_write(const Command *, handle buffer, size_t offset, const void *host);
void digest_kernel(uint64_t identity);
void digest_launch(const Command *, const size_t *offset);

/* extensions.c */

extern atomic_bool untracked_arguments;
void *watch_extension(const char *name, void *function);

/* files.c: where a recorded program keeps its record. */

extern const char *folder; /* NULL unless this process is such a program */
void files_start(const char *path, bool inspect);
bool files_open(void);
void *files_map(size_t offset, size_t size);
void files_note_device(handle device), files_note_kernel(uint32_t slot);
void call_forget(void);
