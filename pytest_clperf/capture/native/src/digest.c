/* Two digests of a call. `sequence` covers the commands and their parameters, with buffers numbered
   by first use. `inputs`, in an inspected call, covers the data that the commands could read.
   Whatever cannot be covered sets a flag in place of a digest. */
#include "recorder.h"

enum { PIECE = 4 << 20, DEVICE_WORD = 16 };

static handle last_queue, last_context;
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

static void add(uint64_t word) { call->sequence = mix(call->sequence, word); }

static void add_words(const size_t *words, size_t length) {
    add(words ? length : 0);
    for (size_t i = 0; words && i < length; i++) add(words[i]);
}

/* Reading data means waiting for the queue, which a user event may hold for ever. */
static bool may_read(size_t size) {
    if (call->flags & (NO_SEQUENCE | NO_INPUTS)) return false;
    const Object *context = find(last_context, CONTEXT);
    if (!context || context->context.user_events || size > input_limit - input_size) {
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
static cl_uint device_words(size_t size) {
    if (size <= PIECE || last_context != digester.context) return 0;
    return size / DEVICE_WORD < UINT32_MAX ? (cl_uint)(size / DEVICE_WORD) : UINT32_MAX;
}

static bool add_contents(const Command *c, handle buffer, size_t size) {
    cl_uint words = device_words(size);
    if (!may_read(size - (size_t)words * DEVICE_WORD)) return true;
    unlock();
    begin_reading(c);
    uint64_t digest = 0;
    cl_int status = words ? digest_on_device(c, buffer, words, &digest) : CL_SUCCESS;
    status = status ?: read_range(c, buffer, (size_t)words * DEVICE_WORD, size, &digest);
    end_own_time();
    return add_input(c, status, digest);
}

typedef enum { NAMED, READ, CHANGED_BY_HOST } Use;

/* A buffer's contents are digested when the device first reads them. From then on they follow
   from the commands, until the host changes them in a way that is not digested. */
static bool add_buffer(const Command *c, handle key, Use use) {
    Object *buffer = find(key, BUFFER), *whole = whole_buffer(key);
    if (!whole || whole->memory.opaque) {
        call->flags |= NO_SEQUENCE;
        return true;
    }
    if (whole->call != c->call) {
        whole->call = c->call;
        whole->number = buffer_count++;
        add(whole->memory.size), add(whole->memory.flags);
    }
    add(whole->number);
    if (buffer != whole) add(buffer->memory.offset), add(buffer->memory.size), add(buffer->memory.flags);
    if (use == READ && whole->memory.mappings) call->flags |= NO_INPUTS; /* the host may write */
    if (use == CHANGED_BY_HOST) whole->memory.digested = 0;
    if (use != READ || whole->memory.digested == c->call || call->flags & NO_INPUTS) return true;
    whole->memory.digested = c->call;
    call->inputs = mix(call->inputs, whole->number);
    return add_contents(c, whole->key, whole->memory.size);
}

static void add_written(const Command *c) {
    const Object *buffer = find(c->target, BUFFER);
    size_t offset = c->words[0];
    if (!buffer || offset > buffer->memory.size || c->bytes > buffer->memory.size - offset) return;
    if (!may_read(c->bytes)) return;
    unlock();
    /* An earlier command may still be reading into the same host memory. */
    cl_int status = DRIVER(c->queue, Finish)(c->queue);
    begin_own_time();
    uint64_t digest = digest_of(c->data, c->bytes);
    end_own_time();
    add_input(c, status, digest);
}

static void add_launch(const Command *c) {
    const Object *kernel = find(c->kernel, KERNEL);
    if (!kernel || kernel->kernel.opaque) {
        call->flags |= NO_SEQUENCE;
        return;
    }
    add_words(c->offset, c->dimensions), add_words(c->global, c->dimensions);
    add_words(c->local, c->dimensions);
    for (size_t i = 0; i < kernel->argument_count; i++) {
        Argument argument = kernel->arguments[i];
        add(argument.kind);
        if (argument.kind == ADDRESS) call->flags |= NO_SEQUENCE;
        if (argument.kind != OBJECT) add(argument.word);
        else if (!add_buffer(c, (handle)(uintptr_t)argument.word, READ)) return;
    }
}

void digest_begin(size_t limit) {
    input_limit = limit;
    last_queue = NULL;
    input_size = buffer_count = 0;
}

/* Only one thread, on in-order queues, gives the commands a fixed order. */
void digest_command(const Command *c, const Object *queue) {
    if (!last_queue) only_thread = pthread_self();
    bool is_other_queue = last_queue && c->queue != last_queue;
    last_queue = c->queue, last_context = queue->queue.context;
    if (c->opaque || !pthread_equal(only_thread, pthread_self()) ||
        queue->queue.properties & CL_QUEUE_OUT_OF_ORDER || !queue->parent || untracked_arguments)
        call->flags |= NO_SEQUENCE;
    if (call->flags & NO_SEQUENCE) return;
    if (is_other_queue) add(~(uint64_t)c->wait_count);
    add(c->what | (uint64_t)c->blocking << 32), add(c->bytes);
    if (c->kernel) return add_launch(c);
    add_words(c->words, LENGTH(c->words));
    add_words(c->origins[0], 3), add_words(c->origins[1], 3), add_words(c->region, 3);
    if (c->source && !add_buffer(c, c->source, READ)) return;
    if (c->target) add_buffer(c, c->target, c->host_changes ? CHANGED_BY_HOST : NAMED);
    if (c->data) add_written(c);
}
