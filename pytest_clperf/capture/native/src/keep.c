/* Keep a call's launches, with the data that each saw, so that a simulator can repeat them.
   launches.py reads what is written here.

   Launches of one kernel with the same geometry, plain arguments and sizes of memory form a group.
   Once a kernel has many groups, its other launches are grouped by their size alone. A group's
   first launches are all kept. The later ones are cut into ever longer stretches, and one launch
   of each stretch stands for the whole stretch. So a million launches leave under a hundred. */
#include "recorder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum { GROUPS_PER_KERNEL = 32, STRETCHES_PER_DOUBLING = 4, MOST_KEPT = 1 << 16, PIECE = 4 << 20 };
#define READ_AGAIN_UP_TO (UINT64_C(1) << 30) /* bytes read; then an earlier copy stands in */
#define READ_UP_TO (UINT64_C(4) << 30)

_Atomic uint64_t keeping;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER; /* taken before the lock */
static char *folder, *stem;
static uint64_t *stands_for, bytes_read; /* the first is a mapped file, by a kept launch's number */
static uint32_t kept_count;

void keep_begin(const char *path) {
    if (program_folder) turn = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER; /* after a fork */
    if (stands_for) unmap_file(stands_for, MOST_KEPT * sizeof *stands_for);
    free(folder), free(stem);
    folder = strdup(path), stem = NULL, stands_for = NULL;
    bytes_read = kept_count = 0;
    keeping = recording;
}

/* Memory that a launch can reach. */
typedef struct {
    Object object; /* a copy, which stays valid without the lock */
    uint64_t size, digest; /* a digest of 0 means zeros */
    size_t region[3];      /* an image's */
} Memory;

typedef struct {
    Memory *memories;
    size_t memory_count;
    Bytes arguments;
    const char *lost; /* a word for why it cannot be kept */
} Launch;

static Memory *memory_in(Launch *launch, const Object *object) {
    for (size_t i = 0; i < launch->memory_count; i++)
        if (launch->memories[i].object.key == object->key) return &launch->memories[i];
    Memory *memory = APPEND(launch->memories, launch->memory_count);
    *memory = (Memory){.object = *object, .size = object->memory.size};
    return memory;
}

static void put_image(Bytes *to, Launch *launch, const Object *image) {
    cl_uint type = 0, format[2] = {0};
    size_t element = 0, shape[4] = {0}; /* width, height, depth and array size */
    bool known = ASK(GetMemObjectInfo, image->key, CL_MEM_TYPE, type) &&
                 ASK(GetImageInfo, image->key, CL_IMAGE_FORMAT, format) &&
                 ASK(GetImageInfo, image->key, CL_IMAGE_ELEMENT_SIZE, element);
    if (!known) launch->lost = "unreadable";
    for (cl_uint i = 0; i < 4; i++)
        if (!ASK(GetImageInfo, image->key, CL_IMAGE_WIDTH + i, shape[i]) || !shape[i]) shape[i] = 1;
    Memory *memory = memory_in(launch, image);
    bool rows_are_layers = type == CL_MEM_OBJECT_IMAGE1D_ARRAY;
    memory->region[0] = shape[0];
    memory->region[1] = rows_are_layers ? shape[3] : shape[1];
    memory->region[2] = rows_are_layers ? 1 : shape[2] * shape[3];
    memory->size = element * memory->region[0] * memory->region[1] * memory->region[2];
    put_text(to, "image");
    PUT_WORDS(to, (uint64_t)(memory - launch->memories), type, format[0], format[1], shape[0],
              shape[1], shape[2], shape[3]);
}

static void put_argument(Launch *launch, const Argument *argument) {
    Bytes *to = &launch->arguments;
    handle key = (handle)(uintptr_t)argument->word;
    const Object *object = argument->kind == ADDRESS ? pointer_at(key)
                           : argument->kind == OBJECT ? find_any(key) : NULL;
    const Object *whole = object && object->kind == BUFFER ? whole_buffer(key) : object;
    if (argument->kind == VALUE) {
        put_text(to, "value"), put(to, argument->value.data, argument->value.size);
    } else if (argument->kind == LOCAL) {
        put_text(to, "local"), PUT_WORDS(to, argument->word);
    } else if (argument->kind == ADDRESS && !key) {
        put_text(to, "buffer"), put(to, NULL, 0);
    } else if (whole && (whole->kind == BUFFER || whole->kind == POINTER)) {
        uint64_t origin = whole->kind == BUFFER ? object->memory.offset : argument->word - (uintptr_t)whole->key;
        Memory *memory = memory_in(launch, whole);
        put_text(to, "buffer"), PUT_WORDS(to, (uint64_t)(memory - launch->memories), origin);
    } else if (object && object->kind == IMAGE) {
        put_image(to, launch, object);
    } else if (object && object->kind == SAMPLER) {
        cl_uint facts[3] = {0};
        for (cl_uint i = 0; i < 3; i++)
            if (!ASK(GetSamplerInfo, key, CL_SAMPLER_NORMALIZED_COORDS + i, facts[i])) launch->lost = "unreadable";
        put_text(to, "sampler"), PUT_WORDS(to, facts[0], facts[1], facts[2]);
    } else {
        launch->lost = "argument";
    }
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

/* Lets go of the lock while it reads. */
static const char *copy_memory(const Command *c, handle context, Memory *memory, bool is_first) {
    const Object *known = &memory->object;
    if (known->memory.blank_in == c->call) return NULL;
    memory->digest = known->memory.copy;
    if (known->memory.copied_in == c->call && !is_first && bytes_read > READ_AGAIN_UP_TO) return NULL;
    if (memory->size > READ_UP_TO - bytes_read) return "large";
    bytes_read += memory->size;
    unlock();
    const char *lost = copy_to_file(c, context, memory);
    lock();
    Object *object = find(known->key, known->kind);
    if (object && !lost) object->memory.copied_in = c->call, object->memory.copy = memory->digest;
    return lost;
}

/* Gives the kept launch's number, or 0. Only a group's first launch has to be kept. */
static uint32_t keep(const Command *c, Launch *launch, uint64_t group, bool is_first, bool is_kernels_first) {
    const Object *queue = find(c->queue, QUEUE), *context = parent_of(queue);
    const Object *kernel = kernel_object(c->kernel);
    Build *build = kernel->build;
    if (!context) launch->lost = "early";
    else if (context->context.user_events) launch->lost = "user_event";
    else if (kernel->kernel.opaque || untracked_arguments) launch->lost = "argument";
    Bytes notes = {0}, note = new_note("launch"), memories = {0};
    put_text(&note, kernel->owned.data);
    PUT_WORDS(&note, build->serial, group, kept_count + 1);
    const size_t *sizes[] = {c->global, c->local, c->offset};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        uint64_t words[3];
        for (cl_uint d = 0; sizes[i] && d < c->dimensions; d++) words[d] = sizes[i][d];
        put(&note, words, sizes[i] ? c->dimensions * sizeof *words : 0);
    }
    if (build->kept_in != c->call) { /* this learns whether it has variables of program scope */
        build_launched(build, c->kernel, queue->queue.device, queue->queue.context);
        put_build(&notes, build);
        build_unlaunched(build);
    }
    build->kept_in = c->call;
    handle context_key = context ? context->key : NULL;
    for (size_t i = 0; i < launch->memory_count && !launch->lost; i++) {
        Memory *memory = &launch->memories[i];
        launch->lost = copy_memory(c, context_key, memory, is_kernels_first);
        append(&memories, (uint64_t[]){memory->size, memory->digest}, 2 * sizeof(uint64_t));
    }
    put_and_free(&note, memories);
    put(&note, launch->arguments.data, launch->arguments.size);
    put_text(&note, launch->lost);
    put_and_free(&notes, note);
    if (!append_to_file(stem, "launches", notes)) return 0;
    kept_count++;
    return launch->lost && !is_first ? 0 : kept_count;
}

/* Groups live among the objects, under odd keys, which no object has. */
static Object *group_of(uint64_t digest, bool make) {
    handle key = (handle)(uintptr_t)(digest | 1);
    Object *group = find(key, GROUP);
    if (group && group->call == keeping) return group;
    if (make) (group = remember(key, GROUP, NULL))->call = keeping;
    return make ? group : NULL;
}

static uint64_t digest_of_shape(const Command *c, const Launch *launch, uint64_t digest) {
    const size_t *sizes[] = {c->global, c->local, c->offset};
    for (size_t i = 0; i < LENGTH(sizes); i++)
        digest = mix(digest, digest_of(sizes[i], sizes[i] ? c->dimensions * sizeof(size_t) : 0));
    for (size_t i = 0; i < launch->memory_count; i++) digest = mix(digest, launch->memories[i].size);
    return mix(digest, digest_of(launch->arguments.data, launch->arguments.size));
}

static void keep_launch(Command *c, Launch *launch) {
    const Object *kernel = kernel_object(c->kernel);
    for (size_t i = 0; i < kernel->argument_count; i++) put_argument(launch, &kernel->arguments[i]);
    uint64_t which = mix(kernel->build->digest, digest_of(kernel->owned.data, kernel->owned.size));
    uint64_t shape = digest_of_shape(c, launch, which), items = 1;
    Object *all = group_of(which, true), *group = group_of(shape, all->group.variants < GROUPS_PER_KERNEL);
    for (cl_uint i = 0; c->global && i < c->dimensions; i++) items *= c->global[i];
    if (!group) group = group_of(mix(which, (uint64_t)__builtin_clzll(items | 1)), true);
    uint64_t index = group->group.launches++, stretch = 1;
    all->group.variants += !index;
    while (2 * stretch * STRETCHES_PER_DOUBLING <= index) stretch *= 2;
    uint64_t place = index % stretch; /* the pick is scattered, so that it follows no period */
    uint32_t last = group->group.sample, kept = 0;
    if (place == mix(0, index - place) % stretch && kept_count + 1 < MOST_KEPT)
        kept = keep(c, launch, (uintptr_t)group->key, !last, !all->group.launches);
    if (kept) {
        uint64_t moved = place < stands_for[last] ? place : 0;
        stands_for[last] -= moved, stands_for[kept] += moved;
        group->group.sample = kept;
    }
    all->group.launches++;
    stands_for[c->kept = group->group.sample]++;
    for (size_t i = 0; i < launch->memory_count; i++)
        for (Object *each = find_any(launch->memories[i].object.key); each; each = parent_of(each))
            each->memory.blank_in = 0;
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
    for (Object *each = find_any(c->target); each; each = parent_of(each))
        if (each->kind == BUFFER || each->kind == IMAGE) each->memory.blank_in = 0;
    unlock();
    pthread_mutex_unlock(&turn);
}

/* For a launch that the driver refused. */
void keep_withdraw(const Command *c) {
    lock();
    if (keeping == c->call && stands_for[c->kept]) stands_for[c->kept]--;
    unlock();
}
