/* Two digests of a call. `sequence` covers the commands and their parameters, with buffers numbered
   by first use. `inputs`, in an inspected call, covers the data that the commands could read.
   Whatever cannot be covered sets a flag in place of a digest. */
#include "recorder.h"

enum { PIECE = 4 << 20, DEVICE_WORD = 16 };

static handle only_queue;
static pthread_t only_thread;
static uint32_t buffer_count;
static size_t input_size, input_limit = 512 << 20;

/* The kernel `digest` of probes.cl, whose first argument is a buffer of one word for each item. */
typedef struct {
    handle context, kernel, out;
    size_t items;
} Digester;
static Digester digester;

EXPORT void clperf_digest_with(handle context, handle kernel, handle out, size_t out_size) {
    digester = (Digester){context, kernel, out, out_size / DEVICE_WORD};
}

/* The finalizer of SplitMix64, which is a bijection. */
static uint64_t mix(uint64_t digest, uint64_t word) {
    uint64_t x = (digest ^ word) + UINT64_C(0x9E3779B97F4A7C15);
    x = (x ^ x >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    x = (x ^ x >> 27) * UINT64_C(0x94D049BB133111EB);
    return x ^ x >> 31;
}

uint64_t digest_of(const void *data, size_t size) {
    const char *bytes = data;
    uint64_t digest = mix(0, size), words[4];
    if (size >= sizeof words) {
        uint64_t lanes[] = {1, 2, 3, 4}; /* independent, so that the processor overlaps them */
        for (; size >= sizeof words; bytes += sizeof words, size -= sizeof words) {
            memcpy(words, bytes, sizeof words);
            for (int i = 0; i < 4; i++) lanes[i] = mix(lanes[i], words[i]);
        }
        for (int i = 0; i < 4; i++) digest = mix(digest, lanes[i]);
    }
    memset(words, 0, sizeof words);
    memcpy(words, bytes, size);
    for (size_t i = 0; i * sizeof *words < size; i++) digest = mix(digest, words[i]);
    return digest;
}

/* The functions down to `digest_begin` need the lock, and a call that has not ended. */

static void add(uint64_t word) { call->sequence = mix(call->sequence, word); }

static void add_words(const size_t *words, size_t length) {
    add(words ? length : 0);
    for (size_t i = 0; words && i < length; i++) add(words[i]);
}

/* Reading data means waiting for the queue, which a user event may hold for ever. */
static bool may_read(size_t size) {
    if (call->flags & (NO_SEQUENCE | NO_INPUTS)) return false;
    if (user_events || size > input_limit - input_size) {
        call->flags |= NO_INPUTS;
        return false;
    }
    input_size += size;
    return true;
}

/* Takes the lock again after reading. False if the call has ended since. */
static bool add_input(const Command *c, cl_int status, uint64_t digest) {
    lock();
    if (recording != c->call) return false;
    if (status) call->flags |= NO_INPUTS;
    call->inputs = mix(call->inputs, digest);
    return true;
}

static cl_int read_range(const Command *c, handle buffer, size_t at, size_t end, uint64_t *digest) {
    char *piece = at < end ? resized(NULL, end - at < PIECE ? end - at : PIECE) : NULL;
    cl_int status = CL_SUCCESS;
    for (size_t length; at < end && !status; at += length) {
        length = end - at < PIECE ? end - at : PIECE;
        status = DRIVER(c->queue, EnqueueReadBuffer)(
            c->queue, buffer, true, at, length, piece, c->wait_count, c->wait_list, NULL);
        if (!status) *digest = mix(*digest, digest_of(piece, length));
    }
    free(piece);
    return status;
}

static cl_int digest_on_device(const Command *c, handle buffer, cl_uint words, uint64_t *digest) {
    handle kernel = digester.kernel;
    cl_int status = DRIVER(kernel, SetKernelArg)(kernel, 1, sizeof buffer, &buffer);
    status = status ?: DRIVER(kernel, SetKernelArg)(kernel, 2, sizeof words, &words);
    status = status ?: DRIVER(c->queue, EnqueueNDRangeKernel)(
        c->queue, kernel, 1, NULL, &digester.items, NULL, c->wait_count, c->wait_list, NULL);
    return status ?: read_range(c, digester.out, 0, digester.items * DEVICE_WORD, digest);
}

/* How many of a buffer's first words the device digests. The rest is read back. */
static cl_uint device_words(handle queue, size_t size) {
    handle context;
    if (size <= PIECE || !ASK(GetCommandQueueInfo, queue, CL_QUEUE_CONTEXT, context)) return 0;
    if (context != digester.context) return 0;
    return size / DEVICE_WORD < UINT32_MAX ? (cl_uint)(size / DEVICE_WORD) : UINT32_MAX;
}

static bool add_contents(const Command *c, handle buffer, size_t size) {
    cl_uint words = device_words(c->queue, size);
    if (!may_read(size - (size_t)words * DEVICE_WORD)) return true;
    unlock();
    uint64_t digest = 0;
    cl_int status = words ? digest_on_device(c, buffer, words, &digest) : CL_SUCCESS;
    status = status ?: read_range(c, buffer, (size_t)words * DEVICE_WORD, size, &digest);
    return add_input(c, status, digest);
}

/* A buffer's contents are digested when the device first reads them. From then on they follow
   from the commands, until the host changes them in a way that is not digested. */
static bool add_buffer(const Command *c, handle key, Use use) {
    Object *buffer = find(key, BUFFER), *whole = whole_buffer(key);
    if (!whole) {
        call->flags |= NO_SEQUENCE;
        return true;
    }
    if (whole->call != c->call) {
        whole->call = c->call;
        whole->number = buffer_count++;
        add(whole->buffer.size), add(whole->buffer.flags);
    }
    add(whole->number);
    if (buffer != whole) add(buffer->buffer.offset), add(buffer->buffer.size), add(buffer->buffer.flags);
    if (use == READ && whole->buffer.mappings) call->flags |= NO_INPUTS; /* the host may write */
    if (use == CHANGED_BY_HOST) whole->buffer.digested = 0;
    if (use != READ || whole->buffer.digested == c->call || call->flags & NO_INPUTS) return true;
    whole->buffer.digested = c->call;
    call->inputs = mix(call->inputs, whole->number);
    return add_contents(c, whole->key, whole->buffer.size);
}

/* Only one thread on one in-order queue gives the commands a fixed order. */
void digest_command(const Command *c, const Object *queue) {
    if (!only_queue) only_queue = c->queue, only_thread = pthread_self();
    if (c->queue != only_queue || !pthread_equal(only_thread, pthread_self()) ||
        queue->queue.properties & CL_QUEUE_OUT_OF_ORDER || !queue->queue.context_is_known ||
        untracked_arguments)
        call->flags |= NO_SEQUENCE;
    add(c->what | (uint64_t)c->blocking << 32), add(c->bytes);
}

void digest_begin(size_t limit) {
    input_limit = limit;
    only_queue = NULL;
    input_size = buffer_count = 0;
}

void digest_words(const size_t *words, size_t length) {
    lock();
    if (recording) add_words(words, length);
    unlock();
}

void digest_buffer(const Command *c, handle buffer, Use use) {
    lock();
    if (recording == c->call) add_buffer(c, buffer, use);
    unlock();
}

void digest_write(const Command *c, handle key, size_t offset, const void *host) {
    digest_buffer(c, key, NAMED);
    lock();
    const Object *buffer = find(key, BUFFER);
    bool fits = buffer && offset <= buffer->buffer.size && c->bytes <= buffer->buffer.size - offset;
    if (recording == c->call && host && fits && may_read(c->bytes)) {
        unlock();
        /* An earlier command may still be reading into the same host memory. */
        cl_int status = DRIVER(c->queue, Finish)(c->queue);
        add_input(c, status, digest_of(host, c->bytes));
    }
    unlock();
}

void digest_launch(const Command *c, const size_t *offset) {
    lock();
    const Object *kernel = find(c->kernel, KERNEL);
    bool going = recording == c->call;
    if (going) {
        if (!kernel || kernel->kernel.opaque) call->flags |= NO_SEQUENCE;
        add_words(offset, c->dimensions), add_words(c->global, c->dimensions);
        add_words(c->local, c->dimensions);
    }
    for (size_t i = 0; going && kernel && i < kernel->owned_size / sizeof(Argument); i++) {
        Argument argument = ((Argument *)kernel->owned)[i];
        add(argument.kind);
        if (argument.kind == OPAQUE) call->flags |= NO_SEQUENCE;
        if (argument.kind == MEMORY) going = add_buffer(c, (handle)(uintptr_t)argument.value, READ);
        else add(argument.value);
    }
    unlock();
}

/* Which kernel was launched: its name, and which of the call's programs with that name. */
void digest_kernel(uint64_t identity) { add(identity); }
