/* Keep a call's launches, with the data that each saw, so that a simulator can repeat them.
   launches.py reads what is written here.

   The first KEEP_ALL launches are all kept, in order. Of the later ones, those of one kernel with
   the same geometry, plain arguments and sizes of memory form a group. Once a kernel has many groups,
   its other launches are grouped by their size alone. A group is cut into ever longer stretches, and
   one launch of each stretch stands for the whole stretch. So a million more leave under a hundred. */
#include "recorder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum { KEEP_ALL = 1 << 15, MOST_KEPT = 1 << 16, GROUPS_PER_KERNEL = 32, STRETCHES_PER_DOUBLING = 4 };
enum { PIECE = 4 << 20, SMALL = 4096 /* bytes, which are always read again */ };
#define READ_AGAIN_UP_TO (UINT64_C(1) << 30) /* bytes read again; then an earlier copy stands in */
#define READ_UP_TO (UINT64_C(4) << 30)       /* bytes read for the first time */

_Atomic uint64_t keeping;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER; /* taken before the lock */
static char *folder, *stem;
static uint64_t *stands_for, bytes_read, bytes_read_again; /* the first is a mapped file, by a kept launch's number */
static uint32_t kept_count;

void keep_begin(const char *path) {
    if (program_folder) turn = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER; /* after a fork */
    if (stands_for) unmap_file(stands_for, MOST_KEPT * sizeof *stands_for);
    free(folder), free(stem);
    folder = strdup(path), stem = NULL, stands_for = NULL;
    bytes_read = bytes_read_again = kept_count = 0;
    keeping = recording;
}

/* Copies memory that the host may not read, or an image, to a new buffer. */
static handle readable_copy(const Command *c, handle context, const Memory *memory) {
    handle from = memory->object.key;
    handle copy = DRIVER(context, CreateBuffer)(context, CL_MEM_READ_WRITE, memory->size, NULL, NULL);
    cl_int status = !copy ? CL_INVALID_VALUE
        : memory->object.kind == IMAGE
            ? DRIVER(c->queue, EnqueueCopyImageToBuffer)(c->queue, from, copy, (size_t[3]){0},
                  memory->region, 0, c->wait_count, c->wait_list, NULL)
            : DRIVER(c->queue, EnqueueCopyBuffer)(
                  c->queue, from, copy, 0, 0, memory->size, c->wait_count, c->wait_list, NULL);
    if (!status && !DRIVER(c->queue, Finish)(c->queue)) return copy;
    if (copy) DRIVER(copy, ReleaseMemObject)(copy);
    return NULL;
}

/* Writes the contents to a file that is named after their digest. Gives what went wrong, or NULL. */
static const char *copy_to_file(const Command *c, handle context, Memory *memory) {
    const Object *object = &memory->object;
    bool direct = object->kind != IMAGE && !(object->memory.flags & CL_MEM_HOST_CANNOT_READ);
    handle from = direct ? object->key : readable_copy(c, context, memory);
    if (!from) return "unreadable";
    size_t room = strlen(stem) + 32;
    char part[room], path[room], *piece = resized(NULL, PIECE);
    snprintf(part, room, "%s.part", stem);
    int file = open(part, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    const char *lost = file < 0 || ftruncate(file, (off_t)memory->size) ? "unwritten" : NULL;
    uint64_t digest = 0;
    for (size_t at = 0, length; at < memory->size && !lost; at += length) {
        length = memory->size - at < PIECE ? memory->size - at : PIECE;
        cl_int status = object->kind == POINTER
            ? DRIVER(c->queue, EnqueueSVMMemcpy)(
                  c->queue, true, piece, (char *)from + at, length, c->wait_count, c->wait_list, NULL)
            : DRIVER(c->queue, EnqueueReadBuffer)(
                  c->queue, from, true, at, length, piece, c->wait_count, c->wait_list, NULL);
        if (status) lost = "unreadable";
        if (status || (!*piece && !memcmp(piece, piece + 1, length - 1))) continue; /* a hole */
        digest = mix(mix(mix(digest, memory->size), at), digest_of(piece, length)) | 1;
        if (pwrite(file, piece, length, (off_t)at) != (ssize_t)length) lost = "unwritten";
    }
    snprintf(path, room, "%s/%016" PRIx64 ".data", folder, memory->digest = digest);
    if (file >= 0 && close(file)) lost = "unwritten";
    if (!lost && digest && access(path, F_OK) && rename(part, path)) lost = "unwritten";
    unlink(part);
    free(piece);
    if (!direct) DRIVER(from, ReleaseMemObject)(from);
    return lost;
}

/* Lets go of the lock while it reads. A kernel's first launch has its own data whatever was read. */
static void copy_memory(const Command *c, handle context, Launch *launch, Memory *memory, bool is_kernels_first) {
    const Object *known = &memory->object;
    if (known->memory.blank_in == c->call) return;
    bool is_again = known->memory.copied_in == c->call;
    if (is_again && memory->size > SMALL && bytes_read_again > (is_kernels_first ? 2 : 1) * READ_AGAIN_UP_TO) {
        memory->digest = known->memory.copy, launch->is_sample = true;
        return;
    }
    if (!is_again && memory->size > READ_UP_TO - bytes_read) launch->lost = "large";
    if (!launch->lost) {
        *(is_again ? &bytes_read_again : &bytes_read) += memory->size;
        unlock();
        begin_reading(c);
        const char *lost = copy_to_file(c, context, memory);
        end_own_time();
        lock();
        launch->lost = lost;
    }
    Object *object = find(known->key, known->kind);
    if (launch->lost) memory->digest = UNREAD;
    else if (object) object->memory.copied_in = c->call, object->memory.copy = memory->digest;
}

/* Gives the kept launch's number, or 0. */
static uint32_t keep(const Command *c, Launch *launch, bool is_kernels_first) {
    const Object *queue = find(c->queue, QUEUE), *context = parent_of(queue);
    const Object *kernel = kernel_object(c->kernel);
    Build *build = kernel->build;
    if (!context) launch->lost = "early";
    else if (context->context.user_events) launch->lost = "user_event";
    else if (kernel->kernel.opaque || untracked_arguments) launch->lost = "argument";
    Bytes notes = {0}, note = new_note("launch");
    put_text(&note, kernel->owned.data);
    if (build->kept_in != c->call) { /* this learns whether it has variables of program scope */
        build_launched(build, c->kernel, queue->queue.device, queue->queue.context);
        if (target_record(c->kernel, TARGET_KERNEL)) build_read_binary(build, false);
        put_and_free(&notes, build_note(build));
        build_unlaunched(build);
    }
    build->kept_in = c->call;
    uint64_t serial = build->serial;
    handle context_key = context ? context->key : NULL;
    for (size_t i = 0; i < launch->memory_count; i++)
        copy_memory(c, context_key, launch, &launch->memories[i], is_kernels_first);
    PUT_WORDS(&note, serial, kept_count + 1, launch->is_sample);
    put_text(&note, launch->lost);
    put_launch(&note, c, c->local, launch);
    put_and_free(&notes, note);
    begin_own_time();
    bool is_saved = append_to_file(stem, "launches", notes);
    end_own_time();
    return is_saved ? ++kept_count : 0;
}

/* Groups live among the objects, under odd keys, which no object has. */
static Object *group_of(uint64_t digest, bool make) {
    handle key = (handle)(uintptr_t)(digest | 1);
    Object *group = find(key, GROUP);
    if (group && group->call == keeping) return group;
    if (!make) return NULL;
    group = remember(key, GROUP, NULL);
    group->call = keeping;
    return group;
}

static uint64_t digest_of_shape(const Command *c, const Launch *launch, uint64_t digest) {
    const size_t *sizes[] = {c->global, c->local, c->offset};
    for (size_t i = 0; i < LENGTH(sizes); i++)
        digest = mix(digest, digest_of(sizes[i], sizes[i] ? c->dimensions * sizeof(size_t) : 0));
    for (size_t i = 0; i < launch->memory_count; i++) digest = mix(digest, launch->memories[i].size);
    return mix(digest, digest_of(launch->arguments.data, launch->arguments.size));
}

/* Gives the number of the kept launch that stands for it. `all` has its kernel's launches. */
static uint32_t keep_a_sample(const Command *c, Launch *launch, uint64_t which, Object *all) {
    uint64_t shape = digest_of_shape(c, launch, which), items = 1;
    Object *group = group_of(shape, all->group.variants < GROUPS_PER_KERNEL);
    for (cl_uint i = 0; c->global && i < c->dimensions; i++) items *= c->global[i];
    if (!group) group = group_of(mix(which, (uint64_t)__builtin_clzll(items | 1)), true);
    uint64_t index = group->group.launches++, stretch = 1;
    all->group.variants += !index;
    while (2 * stretch * STRETCHES_PER_DOUBLING <= index) stretch *= 2;
    uint64_t place = index % stretch; /* the pick is scattered, so that it follows no period */
    uint32_t last = group->group.sample, kept = 0;
    launch->is_sample = true;
    if (place == mix(0, index - place) % stretch && kept_count + 1 < MOST_KEPT) kept = keep(c, launch, !all->group.launches);
    if (kept) {
        uint64_t moved = place < stands_for[last] ? place : 0;
        stands_for[last] -= moved, stands_for[kept] += moved;
        group->group.sample = kept;
    }
    return group->group.sample;
}

static void keep_launch(Command *c, Launch *launch) {
    const Object *kernel = kernel_object(c->kernel);
    describe_arguments(launch, c->kernel);
    uint64_t which = mix(kernel->build->digest, digest_of(kernel->owned.data, kernel->owned.size));
    Object *all = group_of(which, true);
    c->kept = kept_count < KEEP_ALL ? keep(c, launch, !all->group.launches) : keep_a_sample(c, launch, which, all);
    all->group.launches++, stands_for[c->kept]++;
    for (size_t i = 0; i < launch->memory_count; i++)
        for (Object *object = find_any(launch->memories[i].object.key); object; object = parent_of(object))
            object->memory.blank_in = 0;
}

void keep_command(Command *c) {
    pthread_mutex_lock(&turn);
    lock();
    const Object *queue = find(c->queue, QUEUE);
    if (c->kernel && keeping == c->call && queue) {
        if (!stem) stands_for = map_file(stem = new_stem(folder), "counts", 0, MOST_KEPT * sizeof *stands_for);
        Launch launch = {0};
        if (stands_for) keep_launch(c, &launch);
        free(launch.memories), free(launch.arguments.data);
    }
    for (Object *memory = find_any(c->target); memory; memory = parent_of(memory))
        if (memory->kind == BUFFER || memory->kind == IMAGE) memory->memory.blank_in = 0;
    unlock();
    pthread_mutex_unlock(&turn);
}

/* For a launch that the driver refused. */
void keep_withdraw(const Command *c) {
    lock();
    if (keeping == c->call && stands_for[c->kept]) stands_for[c->kept]--;
    unlock();
}
