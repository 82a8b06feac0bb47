/* What the recorder's files share. No files use each other in a circle, and the files of hooks
   come last. Call, Record and Launched are also declared in Python. */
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

/* dispatch.c: the drivers' dispatch tables. */

extern void *hooks[ENTRIES_3_0], *stand_ins[ENTRIES_3_0];
void *const *driver_of(handle object), *const *real_driver_of(handle object);
EXPORT int clperf_install(handle platform, handle object);
bool overwrite(void **place, void *value);
void *wrapped(void *hook, void *function); /* needs the lock */
void *take_wrapped(void);
Bytes answer(Query *query, handle object, cl_uint name);

/* The driver's own function, or its stand-in. To the hooks, a stand-in is part of the driver. */
#define DRIVER(object, function) ((__typeof__(&function))driver_of(object)[at_##function])
#define REAL(object, function) ((__typeof__(&function))real_driver_of(object)[at_##function])
/* As DRIVER, for a hook that also stands in for an extension's function. It must come first. */
#define REPLACED(object, function) ((__typeof__(&function))take_wrapped() ?: DRIVER(object, function))
#define ASK(function, object, name, value) \
    (DRIVER(object, function)(object, name, sizeof(value), &(value), NULL) == CL_SUCCESS)
#define ANSWER(function, object, name) answer(DRIVER(object, function), object, name)
/* Defines the function that replaces the driver's. */
#define HOOK(type, function, ...)                                    \
    type function(__VA_ARGS__);                                      \
    __attribute__((constructor)) static void list_##function(void) { \
        hooks[at_##function] = (void *)function;                     \
    }                                                                \
    type function(__VA_ARGS__)
/* Defines what the driver does with a target. It passes on to the REAL function without one. */
#define STAND_IN(type, function, ...)                                           \
    type function(__VA_ARGS__);                                                 \
    static type stand_in_##function(__VA_ARGS__);                               \
    __attribute__((constructor)) static void list_stand_in_##function(void) {   \
        stand_ins[at_##function] = (void *)stand_in_##function;                 \
    }                                                                           \
    static type stand_in_##function(__VA_ARGS__)
/* Defines the hook of a function that retains an object. */
#define RETAIN_HOOK(function)                                  \
    HOOK(cl_int, function, handle key) {                       \
        cl_int status = DRIVER(key, function)(key);            \
        if (!status) lock(), hold(find_any(key)), unlock();    \
        return status;                                         \
    }
/* Every parameter of an OpenCL function is an integer or a pointer, and a callee ignores extra ones. */
#define ANY_WORDS(T) T a, T b, T c, T d, T e, T f, T g, T h, T i, T j, T k, T l, T m, T n
typedef intptr_t AnyFunction(ANY_WORDS(intptr_t));

/* loaders.c: the ways past a dispatch table. */

EXPORT void clperf_watch_global_look_ups(void);

/* files.c: files of which no descriptor stays open, since a program may close any. */

char *new_stem(const char *folder);
void *map_file(const char *stem, const char *suffix, size_t offset, size_t size);
void unmap_file(void *mapped, size_t size);
bool append_to_file(const char *stem, const char *suffix, Bytes bytes); /* frees the bytes */
uint64_t monotonic_ns(void);
bool start_thread(void *(*function)(void *));

/* devices.c: devices and sub-devices. */

handle root_of(handle device);
bool is_pocl(handle device);

/* cores.c: where PoCL's threads run. */

EXPORT void clperf_spread_threads(handle device);

/* call.c: the call that is being recorded. A recorded program is one call. */

/* In the order of metrics.COUNTS. */
enum {
    LAUNCHES, TRANSFERS, BYTES_TO_DEVICE, BYTES_FROM_DEVICE, BYTES_ON_DEVICE, ALLOCATIONS,
    ALLOCATED_BYTES, BUILDS, KERNELS_CREATED, WAITS, MARKERS, UNRELEASED_BYTES, COUNTS
};
enum {
    NO_SEQUENCE = 1, NO_INPUTS = 2, NO_PROFILING = 4, UNSEEN_COMMAND = 8, UNKNOWN_DIRECTION = 16,
    LOG_FULL = 32, UNSEEN_MEMORY = 64, USED_COMMAND_BUFFER = 128, REFUSED_DEVICE_TYPE = 256,
    KERNEL_FAULT = 512
};

typedef struct {
    uint64_t counts[COUNTS];
    uint64_t commands, queues, flags, sequence, inputs;
    uint64_t other_device; /* a device that ran a command and is not the timer's */
    int64_t status;        /* the first error in waiting for it */
    uint64_t empty, empty_dimensions, empty_size[3]; /* an empty launch's `what` and geometry */
    uint64_t own_time, own_since; /* ns of the recorder's and the target's work, and since when */
    uint64_t untimed;             /* launches that were counted and got no event */
    uint64_t created_bytes, filled_bytes; /* of the bytes to and on the device: COPY_HOST_PTR's, and fills' */
} Call;

extern _Atomic uint64_t recording; /* the number of the call, or 0 outside one */
extern Call *call;
extern bool inspecting;
extern const char *program_folder; /* NULL unless this process is a recorded program */
extern char *program_stem;
extern atomic_long user_events;         /* made, and not yet set */
extern atomic_bool untracked_arguments; /* a kernel may get memory that the recorder does not know */
void call_start(Call *fresh);
bool enter(uint64_t number); /* takes the lock, unless the call with this number has ended */
bool is_open(void);          /* whether there is a call; needs the lock */
void count(int which, uint64_t amount), flag(uint64_t flags);
void save_notes(Bytes notes); /* of a recorded program; needs the lock */
void begin_own_time(void), end_own_time(void);
void launch_began(void), launch_ended(handle event, cl_int status, void *unused);
void follow_launch(handle event);
extern atomic_bool has_fault;   /* a simulated kernel has failed, and no wait has told of it yet */
cl_int with_fault(cl_int status); /* what a wait returns */

/* server.c: the simulator's server. A function that gives a status frees the request. */

typedef struct {
    cl_int status;
    Bytes line, answer;
} Reply;

extern atomic_bool ever_had_target;
EXPORT void clperf_stand_in(const char *folder);
bool meets_target(void);
bool send_all(int server, const void *data, size_t size), receive_all(int server, void *data, size_t size);
int send_request(Bytes request);
Reply receive_reply(int server);
cl_int settle(Reply reply, Bytes *answer); /* prints its line; the caller frees the answer */
cl_int ask_anew(Bytes request, Bytes *answer), ask(Bytes request, Bytes *answer); /* the second remembers */
cl_int ask_query(Bytes request, QUERY), give(Bytes answer, size_t size, void *value, size_t *size_out);
handle refused(cl_int status, cl_int *error);

/* identity.c: the target's platform and device. */

EXPORT void clperf_show(const handle *devices, size_t length);
bool shows_target(void);
cl_uint list_shown_platforms(cl_uint room, handle *found);
handle context_on_target(const intptr_t *properties, cl_flags type, void *notify, void *data, cl_int *error);
cl_int target_info(QUERY), check_allocation(size_t size);
handle explain_allocation(handle made, size_t size, const cl_int *error);

/* target_images.c: the target's images. It may point `format` at `carrier`. */

cl_int check_image(handle context, cl_flags flags, const cl_uint **format, const ImageShape *, cl_uint carrier[2]);

/* target_programs.c: the target's programs and kernels. */

Object *target_record(handle key, Kind kind); /* NULL for one of the real device's */
handle handle_of(const Object *record);
Bytes request_about(const char *kind, const Object *record);
bool is_targets_binary(const void *binary, size_t size);

/* log.c: the commands of the calls that have not been read. */

#define TRANSFER_NAMES(X)                                                                     \
    X(read_buffer) X(write_buffer) X(copy_buffer) X(fill_buffer) X(read_buffer_rect)          \
    X(write_buffer_rect) X(copy_buffer_rect) X(read_image) X(write_image) X(copy_image)       \
    X(fill_image) X(copy_image_to_buffer) X(copy_buffer_to_image) X(map_buffer) X(map_image)  \
    X(unmap) X(migrate_mem_objects) X(svm_memcpy) X(svm_memfill) X(svm_map) X(svm_unmap)      \
    X(svm_migratemem) X(acquire_gl_objects) X(release_gl_objects)
#define AS_CONSTANT(name) name,
enum { TRANSFER_NAMES(AS_CONSTANT) command_buffer, launch };

typedef struct Record {
    uint32_t what; /* a transfer, a command buffer, or `launch` plus the kernel's slot */
    uint32_t queue;
    _Atomic int32_t status;
    bool has_children; /* whether it may enqueue kernels on the device */
    bool is_drawn;     /* at random, from launches that are otherwise not timed */
    uint16_t untimed;  /* how many of those it stands for; its times are then their bounds */
    union {
        uint64_t times[4];
        handle opening; /* an event whose end is this command's start, or NULL */
    };
    union {
        struct {
            handle event;
            struct Record *next; /* among those that still hold an event */
        };
        uint64_t padding[2];
    };
} Record;

Record *log_append(Record record);
bool log_has_ended(const Record *record), log_wait_for(const Record *record), log_holds(handle event);
size_t log_retire(size_t patience);
void log_retire_if_due(void), log_postpone_retiring(void), host_waited(void);
void log_wait(void), log_clear(void), log_forget(void);

/* sampling.c: which of a program's launches are timed. */

typedef enum { TIMED, BOUND, DRAWN, UNTIMED } Role; /* BOUND and DRAWN are timed, and end a stretch */
extern uint64_t sample_from; /* how many launches a process makes before it samples, or 0 */
Role sampling_choose(handle queue, bool has_sample);
void sampling_count(Record launch), sampling_done(handle event);
void sampling_interrupt(void), sampling_forget(void);

/* memory.c: allocations. All of it needs the lock. */

Object *new_memory(handle key, Kind kind, Object *parent, cl_flags flags, size_t size);
void memory_gone(const Object *memory);
Object *new_pointer(void *address, size_t size), *pointer_at(const void *address);
void free_pointer(void *address);

/* builds.c: what programs were built from, and their binaries. All of it needs the lock. */

Bytes recipe_of(handle program, const char *options, cl_uint, const handle *headers, const char **);
Build *build_of(handle program);
Object *kernel_object(handle kernel); /* with its name and its build */
extern atomic_bool keeps_sources;
EXPORT void clperf_keep_sources(const char *folder); /* takes the lock itself */
void remember_source(const Build *build, const void *binary, size_t size);
void build_launched(Build *build, handle kernel, handle device, handle context);
void build_read_binary(Build *build, bool even_if_slow), build_let_go(Build *build);
void build_unlaunched(Build *build), put_build(Bytes *to, const Build *build);

/* A command on its way through a hook. */

enum { TO_DEVICE = 1, FROM_DEVICE = 2, ON_DEVICE = 4, SOMEWHERE = 8 };
typedef struct {
    uint32_t what;
    unsigned direction; /* 0 for a command that counts as no transfer */
    bool blocking;
    size_t bytes;
    const size_t *region; /* in place of `bytes`, for a rectangle or an image */
    handle image, kernel, opening;
    cl_uint dimensions;
    const size_t *offset, *global, *local;
    /* For the digests: */
    bool opaque;       /* they cannot describe it */
    handle source;     /* memory whose contents the device reads */
    handle target;     /* other memory that it names */
    const void *data;  /* what the host writes to the target, `words[0]` bytes into it */
    bool host_changes; /* the host changes the target in another way */
    const size_t *origins[2];
    size_t words[4];
    /* Set by `before`: */
    uint64_t call;
    handle queue, own_event, *event;
    cl_uint wait_count;
    const handle *wait_list;
    uint32_t kept; /* the kept launch that stands for it, from 1 */
    Role role;
} Command;

/* kernels.c: the kernels that were launched, and their devices. All of it needs the lock. */

typedef struct {
    uint64_t global[3], local[3]; /* 0 beyond the launch's dimensions, or with no local size */
    uint64_t dimensions;
    int64_t private_memory, local_memory; /* -1 where the driver does not say */
    uint64_t local_arguments;             /* their share of the local memory */
    uint64_t arguments;                   /* a digest of the plain ones, or 0 */
    uint64_t code;                        /* a digest of the target's code for it, or 0 */
    uint64_t build, device, compute_units, call, slot;
} Launched;

uint32_t slot_of(const Command *command, const Object *queue, uint64_t *identity);
void use_device(handle root), kernels_let_go(handle context);
void kernels_clear(void), kernels_forget(void);

/* arguments.c: what a launch is given. */

/* Memory that a launch can reach. */
typedef struct {
    Object object; /* a copy, which stays valid without the lock */
    uint64_t size, digest; /* a digest of 0 means zeros, and UNREAD that it is not known */
    size_t region[3];      /* an image's */
} Memory;

typedef struct {
    Memory *memories;
    size_t memory_count;
    Bytes arguments;
    uint64_t variables; /* which memory, from 1, holds the variables of program scope */
    bool is_sample;     /* it stands for others, or has an earlier launch's data */
    const char *lost; /* a word for why it cannot be kept */
} Launch;

#define UNREAD UINT64_C(2)

void describe_arguments(Launch *launch, handle kernel); /* needs the lock */
void put_sizes(Bytes *to, const size_t *sizes, cl_uint dimensions);
void put_launch(Bytes *to, const Command *command, const size_t *local, const Launch *launch);
void begin_reading(const Command *command); /* own time, once the commands before it have ended */

/* digest.c: digests of a call's commands and of their data. These need the lock. */

void digest_begin(size_t limit);
void digest_command(const Command *command, const Object *queue); /* may let go of it a while */

/* keep.c: launches that are kept for a simulator. */

extern _Atomic uint64_t keeping; /* the number of the call that keeps its launches */
void keep_begin(const char *folder); /* for the current call; needs the lock */
void keep_command(Command *command), keep_withdraw(const Command *command);

/* commands.c: recording a command. */

extern handle timer_queue, timer_device;
Object *queue_object(handle queue); /* needs the lock */
bool queue_released(handle queue, Object *object); /* needs the lock; true if it wants a flush */
void queues_begin(void), queues_end(void), commands_are_ours(void);
bool on_queues(size_t function), last_commands_ended(void), has_several_queues(void);
bool wait_for_last_command(void);
void before_unlogged(void); /* comes before a command that gets no record */
void before(Command *command, handle queue, cl_uint wait_count, const handle *, handle **event);
cl_int after(Command *command, cl_int status);
/* The body of a command's hook. `c` describes the command, and `function` is the driver's. */
#define BEFORE() before(&c, queue, wait_count, wait_list, &event)
#define ENQUEUE(function, ...) \
    (BEFORE(), after(&c, (function)(queue, __VA_ARGS__, wait_count, wait_list, event)))
unsigned direction_of_map(cl_flags flags), direction_of_migration(cl_flags flags);

/* target_launches.c: launches of the target's kernels. */

cl_int launch_on_target(Command *command, Object *kernel, handle *event);

/* Hooks that only an extension has, and extensions.c, which hands them out. */

handle CreateBufferNV(handle, cl_flags, cl_flags, size_t, void *, cl_int *);
void *HostMemAllocINTEL(handle, const cl_flags *, size_t, cl_uint, cl_int *);
void *DeviceMemAllocINTEL(handle, handle, const cl_flags *, size_t, cl_uint, cl_int *);
cl_int MemFreeINTEL(handle, void *), EnqueueMemsetINTEL(handle, void *, cl_int, size_t, EVENTS);
cl_int EnqueueMigrateMemINTEL(handle, const void *, size_t, cl_flags, EVENTS);
bool is_loaders(void *function);
void *watch_extension(const char *name, void *function);
