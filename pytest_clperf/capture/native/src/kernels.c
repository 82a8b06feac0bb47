/* The kernels and devices of a measurement. Each pair of a name and a build in one call has a slot,
   which describes its launches. A later call takes over the slots of the same name. */
#include "recorder.h"

#include <stdio.h>

enum { BUILDS_PER_NAME = 64 };

typedef struct {
    SlotFacts facts;
    Build *build;
    char *name;
    uint64_t name_digest, identity;
} Slot;

static Slot *slots;
static size_t slot_count;
static handle *devices; /* that ran commands; none is a sub-device */
static size_t device_count;

static Bytes device_note(handle device) {
    handle platform = NULL;
    (void)ASK(GetDeviceInfo, device, CL_DEVICE_PLATFORM, platform);
    Bytes note = new_note("device");
    PUT_WORDS(&note, (uintptr_t)device);
    put_and_free(&note, ANSWER(GetPlatformInfo, platform, CL_PLATFORM_NAME));
    put_and_free(&note, ANSWER(GetDeviceInfo, device, CL_DEVICE_NAME));
    return note;
}

static Bytes kernel_note(const Slot *slot) {
    Bytes note = new_note("kernel");
    put_text(&note, slot->name);
    put(&note, &slot->facts, sizeof slot->facts);
    return note;
}

/* The files whose code is in this process. */
static void note_binaries(void) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps) return;
    Bytes note = new_note("binaries");
    char *line = NULL, mode[5], *path;
    for (size_t room = 0; getline(&line, &room, maps) > 0;)
        if (sscanf(line, "%*s %4s", mode) == 1 && mode[2] == 'x' && (path = strchr(line, '/')))
            put(&note, path, strcspn(path, "\n"));
    free(line);
    fclose(maps);
    save_note(note);
}

static void save_at_exit(void) {
    sampling_interrupt();
    if (!user_events) log_wait();
    log_retire(SIZE_MAX);
}

static void note_binaries_at_exit(void) {
    lock();
    if (device_count) note_binaries();
    unlock();
}

void use_device(handle root) {
    for (size_t i = 0; i < device_count; i++)
        if (devices[i] == root) return;
    *APPEND(devices, device_count) = root;
    if (!program_folder) return;
    save_note(device_note(root));
    note_binaries();
    atexit(note_binaries_at_exit);
    atexit(save_at_exit);
}

/* A program's build is saved with the first of its kernels, and then let go. */
static void save_slot(const Slot *slot) {
    if (slot->build->slots == 1) {
        begin_own_time();
        build_let_go(slot->build);
        end_own_time();
        save_note(build_note(slot->build));
        clear(&slot->build->binary);
    }
    save_note(kernel_note(slot));
    atexit(save_at_exit); /* again, to come before the destructors of the driver's compiler */
}

static int64_t memory_of(handle kernel, handle device, cl_uint name) {
    int64_t size;
    return DRIVER(kernel, GetKernelWorkGroupInfo)(kernel, device, name, sizeof size, &size, NULL)
               ? -1 : size;
}

static void ask_for_memory(SlotFacts *facts, const Object *kernel, handle device) {
    facts->local_arguments = kernel->kernel.local_arguments;
    facts->private_memory = memory_of(kernel->key, device, CL_KERNEL_PRIVATE_MEM_SIZE);
    facts->local_memory = memory_of(kernel->key, device,
        target_record(kernel->key, TARGET_KERNEL) ? TARGET_KERNEL_LOCAL_BYTES : CL_KERNEL_LOCAL_MEM_SIZE);
}

static void describe(Slot *slot, const Command *c, const Object *kernel, const Object *queue) {
    SlotFacts *facts = &slot->facts;
    facts->call = c->call;
    facts->dimensions = c->dimensions;
    for (cl_uint i = 0; i < 3; i++) {
        facts->global[i] = c->global && i < c->dimensions ? c->global[i] : 0;
        facts->local[i] = c->local && i < c->dimensions ? c->local[i] : 0;
    }
    /* In a context from before the hooks, a buffer cannot be told from a number. */
    facts->arguments = find(queue->queue.context, CONTEXT) != NULL;
    for (size_t i = 0; facts->arguments && i < kernel->argument_count; i++)
        if (kernel->arguments[i].kind == VALUE)
            facts->arguments = mix(facts->arguments, kernel->arguments[i].word);
    if (slot->build == kernel->build) return;
    handle device = queue->queue.device;
    build_launched(kernel->build, kernel->key, device, queue->queue.context);
    build_unlaunched(slot->build);
    slot->build = kernel->build;
    facts->build = kernel->build->serial;
    facts->device = (uintptr_t)root_of(device);
    cl_uint units = 0; /* a sub-device has fewer */
    (void)ASK(GetDeviceInfo, device, CL_DEVICE_MAX_COMPUTE_UNITS, units);
    facts->compute_units = units;
    facts->code = target_record(kernel->key, TARGET_KERNEL) ? (uint64_t)memory_of(kernel->key, device, TARGET_KERNEL_CODE) : 0;
    ask_for_memory(facts, kernel, device);
    if (program_folder) save_slot(slot);
}

/* Makes a slot stand for further builds, so that its code is not known. */
static void share(Slot *slot, const Object *kernel, const Object *queue) {
    SlotFacts other, *facts = &slot->facts;
    ask_for_memory(&other, kernel, queue->queue.device);
    if (other.private_memory > facts->private_memory) facts->private_memory = other.private_memory;
    if (other.local_memory > facts->local_memory) facts->local_memory = other.local_memory;
    facts->build = 0;
    if (program_folder) save_note(kernel_note(slot));
}

static uint32_t find_slot(const Command *c, const Object *kernel, const Object *queue) {
    uint64_t name = digest_of(kernel->owned.data, strlen(kernel->owned.data) + 1);
    uint32_t i, builds = 0;
    for (i = 0; i < slot_count; i++) {
        if (slots[i].name_digest != name) continue;
        if (slots[i].facts.call != c->call) break;
        if (slots[i].build == kernel->build) return i;
        if (++builds == BUILDS_PER_NAME) {
            share(&slots[i], kernel, queue);
            return i;
        }
    }
    if (i == slot_count)
        *APPEND(slots, slot_count) = (Slot){
            .facts.slot = i, .name = strdup(kernel->owned.data), .name_digest = name, .identity = name + builds};
    describe(&slots[i], c, kernel, queue);
    return i;
}

/* A driver launches no kernel with an argument missing. So one that the hooks did not see was set by
   an extension's function that was looked up past them, and so were that extension's commands. */
static void check_arguments(Object *kernel) {
    cl_uint length = 0;
    if (kernel->holds == UNCOUNTED || kernel->kernel.is_whole || untracked_arguments) return;
    (void)ASK(GetKernelInfo, kernel->key, CL_KERNEL_NUM_ARGS, length);
    while (length && length <= kernel->argument_count && kernel->arguments[length - 1].kind != UNSET) length--;
    if (length) call->flags |= UNSEEN_COMMAND | UNSEEN_MEMORY | NO_SEQUENCE;
    else kernel->kernel.is_whole = true;
}

/* `identity` tells which kernel it is: its name, and which of the call's builds with that name. */
uint32_t slot_of(const Command *c, const Object *queue, uint64_t *identity) {
    Object *kernel = kernel_object(c->kernel);
    check_arguments(kernel);
    if (kernel->call != c->call) kernel->number = find_slot(c, kernel, queue);
    kernel->call = c->call;
    Slot *slot = &slots[kernel->number];
    if (kernel->kernel.local_arguments > slot->facts.local_arguments) {
        ask_for_memory(&slot->facts, kernel, queue->queue.device);
        if (program_folder) save_note(kernel_note(slot));
    }
    *identity = slot->identity;
    return kernel->number;
}

void kernels_let_go(handle context) {
    for (size_t i = 0; i < slot_count; i++)
        if (slots[i].build->context == context) build_let_go(slots[i].build);
}

EXPORT const char *clperf_kernel_name(size_t slot) { return slot < slot_count ? slots[slot].name : NULL; }

/* Notes of the devices, builds and kernels. They are valid until the next are asked for. */
EXPORT size_t clperf_notes(int with_slow_binaries, const char **data) {
    static Bytes notes;
    lock();
    clear(&notes);
    for (size_t i = 0; i < device_count; i++) put_and_free(&notes, device_note(devices[i]));
    for (size_t i = 0; i < slot_count; i++) {
        size_t first = 0;
        while (slots[first].build != slots[i].build) first++;
        if (first == i) {
            build_read_binary(slots[i].build, with_slow_binaries);
            put_and_free(&notes, build_note(slots[i].build));
        }
        put_and_free(&notes, kernel_note(&slots[i]));
    }
    unlock();
    *data = notes.data;
    return notes.size;
}

/* The program of a launched build, with a reference for the caller, or NULL if it was let go. */
EXPORT handle clperf_take_program(uint64_t build) {
    handle program = NULL;
    lock();
    for (size_t i = 0; i < slot_count; i++)
        if (slots[i].build->serial == build) program = slots[i].build->held;
    if (program) DRIVER(program, RetainProgram)(program), hold(find(program, PROGRAM));
    unlock();
    return program;
}

void kernels_clear(void) {
    for (size_t i = 0; i < slot_count; i++) build_unlaunched(slots[i].build);
    while (slot_count) free(slots[--slot_count].name);
    device_count = 0;
}

/* After a fork, the programs are the parent's. */
void kernels_forget(void) {
    for (size_t i = 0; i < slot_count; i++) slots[i].build->held = NULL;
    kernels_clear();
}
