/* What the recorder's files share. No files use each other in a circle, and the files of hooks
   come last. Call, Record and SlotFacts are also declared in Python. */
#pragma once
#include "dispatch.h"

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
void save_note(Bytes note); /* of a recorded program; needs the lock */
void begin_own_time(void), end_own_time(void);
void follow_launch(handle event); /* of a target's kernel */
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

/* identity.c: the devices that are shown, and the target's answers. */

extern bool answers_for_another_type;
EXPORT void clperf_show(const handle *devices, size_t length);
bool shows_target(void), shows_chosen(cl_flags type);
cl_uint list_shown_platforms(cl_uint room, handle *found);
handle context_on_shown(const intptr_t *properties, cl_flags type, void *notify, void *data, cl_int *error);
cl_int target_info(QUERY), check_allocation(size_t size), check_origin(size_t origin);
handle explain_allocation(handle made, size_t size, const cl_int *error);

/* target_images.c: the target's images. It may point `format` at `carrier`. */

cl_int check_image(handle context, cl_flags flags, const cl_uint **format, const ImageShape *, cl_uint carrier[2]);

/* target_programs.c: the target's programs and kernels. */

Object *target_record(handle key, Kind kind); /* NULL for one of the real device's */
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
void build_unlaunched(Build *build);
Bytes build_note(const Build *build);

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
} SlotFacts;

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
