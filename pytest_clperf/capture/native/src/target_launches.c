/* With a target, the server checks each argument and launch, and says what is to give the results:
   the device, from the preprocessed source, or the simulator, from inside a native kernel. */
#include "recorder.h"

#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

/* As in capture/standin/launches.py. */
enum { IS_NULL, IS_ZERO, IS_OTHER, IS_BUFFER, IS_IMAGE, IS_SAMPLER };
enum { ON_RUNNER = 1, SIMULATED };

static cl_int check_argument(const Object *kernel, cl_uint index, size_t size, uint64_t what) {
    Bytes request = request_about("argument", kernel);
    PUT_WORDS(&request, index, size, what);
    return ask(request, NULL);
}

/* The recorder keeps the value. */
STAND_IN(cl_int, SetKernelArg, handle kernel, cl_uint index, size_t size, const void *value) {
    const Object *record = target_record(kernel, TARGET_KERNEL);
    if (!record) return REAL(kernel, SetKernelArg)(kernel, index, size, value);
    handle key = NULL;
    if (value && size == sizeof key) memcpy(&key, value, size);
    lock();
    Kind kind = key && find_any(key) ? find_any(key)->kind : NOTHING;
    unlock();
    return check_argument(record, index, size, !value ? IS_NULL : !key ? IS_ZERO : kind == BUFFER ? IS_BUFFER
                          : kind == IMAGE ? IS_IMAGE : kind == SAMPLER ? IS_SAMPLER : IS_OTHER);
}

STAND_IN(cl_int, SetKernelArgSVMPointer, handle kernel, cl_uint index, const void *address) {
    const Object *record = target_record(kernel, TARGET_KERNEL);
    if (!record) return REAL(kernel, SetKernelArgSVMPointer)(kernel, index, address);
    return check_argument(record, index, sizeof address, IS_BUFFER);
}

/* The device builds a program only when it is to run one of its kernels. */
static handle runners_program(const Command *c, Object *program) {
    if (program->target.runner_was_tried) return program->target.runner;
    program->target.runner_was_tried = true;
    handle context, made = NULL;
    Bytes answer;
    if (!ask_anew(request_about("for_runner", program), &answer) &&
        ASK(GetCommandQueueInfo, c->queue, CL_QUEUE_CONTEXT, context)) {
        Bytes rest = answer, text = take_field(&rest), options = take_field(&rest);
        made = REAL(context, CreateProgramWithSource)(context, 1, (const char **)&text.data, &text.size, NULL);
        if (made && REAL(made, BuildProgram)(made, 0, NULL, options.data, NULL, NULL))
            REAL(made, ReleaseProgram)(made), made = NULL;
    }
    free(answer.data);
    return program->target.runner = made;
}

static cl_int pass_argument(handle kernel, cl_uint index, const Argument *argument) {
    handle key = (handle)(uintptr_t)argument->word;
    if (argument->kind == ADDRESS) return REAL(kernel, SetKernelArgSVMPointer)(kernel, index, key);
    if (argument->kind == OBJECT) return REAL(kernel, SetKernelArg)(kernel, index, sizeof key, &key);
    if (argument->kind == LOCAL) return REAL(kernel, SetKernelArg)(kernel, index, argument->word, NULL);
    return REAL(kernel, SetKernelArg)(kernel, index, argument->value.size, argument->value.data);
}

static cl_int run_on_device(const Command *c, Object *kernel, const Object *arguments, const size_t *local, handle *event) {
    static pthread_mutex_t turn = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP; /* threads may launch one kernel */
    pthread_mutex_lock(&turn);
    if (!kernel->target.runner) {
        begin_own_time();
        handle program = runners_program(c, kernel->target.program);
        if (program) kernel->target.runner = REAL(program, CreateKernel)(program, kernel->owned.data, NULL);
        end_own_time();
    }
    handle runner = kernel->target.runner;
    cl_int status = runner ? CL_SUCCESS : CL_INVALID_PROGRAM_EXECUTABLE;
    for (cl_uint i = 0; !status && i < arguments->argument_count; i++) status = pass_argument(runner, i, &arguments->arguments[i]);
    status = status ?: REAL(c->queue, EnqueueNDRangeKernel)(
        c->queue, runner, c->dimensions, c->offset, c->global, local, c->wait_count, c->wait_list, event);
    pthread_mutex_unlock(&turn);
    return status;
}

/* The native kernel's arguments. */
typedef struct {
    Bytes request;
    size_t count;
    struct {
        void *address;
        uint64_t size;
    } places[];
} Job;

static void simulate(Job *job) {
    int server = has_fault ? -1 : send_request(job->request); /* after a fault, a GPU runs no more */
    for (size_t i = 0; server >= 0 && i < job->count; i++)
        if (!send_all(server, job->places[i].address, job->places[i].size)) shutdown(server, SHUT_WR);
    Bytes answer = {0};
    bool failed = (server < 0 && has_fault) || settle(receive_reply(server), &answer);
    Bytes rest = answer, printed = take_field(&rest), written = take_field(&rest);
    for (size_t i = 0; !failed && i < written.size / sizeof(uint64_t); i++)
        failed = !receive_all(server, job->places[word_in(written, i)].address, job->places[word_in(written, i)].size);
    if (printed.size) fwrite(printed.data, 1, printed.size, stdout), fflush(stdout);
    if (failed) flag(KERNEL_FAULT), has_fault = true;
    if (server >= 0) close(server);
    free(answer.data), free(job->request.data);
}

/* Commands that follow each other, on any kind of queue. */
typedef struct {
    handle first, last, next;
    cl_int status;
} Chain;

static void link_next(Chain *chain) {
    if (chain->status) return;
    if (chain->last) REAL(chain->last, ReleaseEvent)(chain->last);
    if (!chain->first) REAL(chain->next, RetainEvent)(chain->first = chain->next);
    chain->last = chain->next;
}

#define WAITING(chain) (chain)->last ? 1 : c->wait_count, (chain)->last ? &(chain)->last : c->wait_list, &(chain)->next
#define THEN(chain, function, ...) \
    ((chain)->status = (chain)->status ?: REAL(c->queue, function)(c->queue, __VA_ARGS__, WAITING(chain)), link_next(chain))

static const size_t ORIGIN[3];

/* An image, or a buffer that the host may not map, goes through a new buffer. */
static handle then_copy(const Command *c, Chain *chain, handle context, const Memory *memory) {
    const Object *object = &memory->object;
    if (object->kind != IMAGE && !(object->memory.flags & CL_MEM_HOST_IS_RESTRICTED)) return object->key;
    handle copy = chain->status ? NULL : REAL(context, CreateBuffer)(context, CL_MEM_READ_WRITE, memory->size, NULL, &chain->status);
    if (object->kind == IMAGE) THEN(chain, EnqueueCopyImageToBuffer, object->key, copy, ORIGIN, memory->region, 0);
    else THEN(chain, EnqueueCopyBuffer, object->key, copy, 0, 0, memory->size);
    return copy;
}

static void then_copy_back(const Command *c, Chain *chain, handle copy, const Memory *memory) {
    const Object *object = &memory->object;
    if (!copy || copy == object->key) return;
    if (object->kind != IMAGE) THEN(chain, EnqueueCopyBuffer, copy, object->key, 0, 0, memory->size);
    else if (!(object->memory.flags & CL_MEM_READ_ONLY)) THEN(chain, EnqueueCopyBufferToImage, copy, object->key, 0, ORIGIN, memory->region);
    REAL(copy, ReleaseMemObject)(copy);
}

/* A native kernel could take the buffers itself, but PoCL 3 mixes up their order, and PoCL 7 crashes
   on one that has sub-buffers. A CPU device maps a buffer in its place. */
static void *then_map(const Command *c, Chain *chain, handle buffer, size_t size) {
    void *address = chain->status ? NULL : REAL(buffer, EnqueueMapBuffer)(
        c->queue, buffer, false, CL_MAP_READ | CL_MAP_WRITE, 0, size, WAITING(chain), &chain->status);
    link_next(chain);
    return address;
}

/* The launch's event is a native kernel's, which events.c knows for a launch. */
static void end_launch(void *unused) { (void)unused; }

static cl_int run_simulated(Command *c, const Object *kernel, const size_t *local, handle *event) {
    Launch launch = {0};
    lock();
    describe_arguments(&launch, c->kernel);
    handle context = queue_object(c->queue)->queue.context;
    unlock();
    const size_t count = launch.memory_count, size = sizeof(Job) + count * sizeof *((Job *)0)->places;
    Job *job = zeroed(size);
    handle buffers[count + 1];
    job->request = request_about("run", kernel), job->count = count;
    put_launch(&job->request, c, local, &launch);
    Chain chain = {.status = launch.lost ? CL_INVALID_KERNEL_ARGS : CL_SUCCESS};
    for (size_t i = 0; i < count; i++) {
        const Memory *memory = &launch.memories[i];
        buffers[i] = memory->object.kind == POINTER ? NULL : then_copy(c, &chain, context, memory);
        job->places[i].address = buffers[i] ? then_map(c, &chain, buffers[i], memory->size) : memory->object.key;
        job->places[i].size = memory->size;
    }
    THEN(&chain, EnqueueNativeKernel, (void *)simulate, job, size, 0, NULL, NULL);
    if (chain.status) free(job->request.data);
    for (size_t i = 0; i < count; i++) {
        if (buffers[i]) THEN(&chain, EnqueueUnmapMemObject, buffers[i], job->places[i].address);
        then_copy_back(c, &chain, buffers[i], &launch.memories[i]);
    }
    if (count) THEN(&chain, EnqueueNativeKernel, (void *)end_launch, NULL, 0, 0, NULL, NULL);
    if (!chain.status && c->call && chain.first != chain.last) c->opening = chain.first;
    else if (chain.first) REAL(chain.first, ReleaseEvent)(chain.first);
    if (!chain.status && event) *event = chain.last;
    else if (chain.last) REAL(chain.last, ReleaseEvent)(chain.last);
    free(job), free(launch.memories), free(launch.arguments.data);
    return chain.status;
}

/* The server answers with the local size, and with the ways to try. */
cl_int launch_on_target(Command *c, Object *kernel, handle *event) {
    if (!c->dimensions) return CL_INVALID_WORK_DIMENSION;
    Bytes request = request_about("launch", kernel), sizes = {0}, answer;
    cl_flags abilities = 0;
    bool has_carried_image = false;
    lock();
    const Object *arguments = kernel_object(c->kernel);
    (void)ASK(GetDeviceInfo, queue_object(c->queue)->queue.device, CL_DEVICE_EXECUTION_CAPABILITIES, abilities);
    for (size_t i = 0; i < arguments->argument_count; i++) {
        const Argument *argument = &arguments->arguments[i];
        const Object *image = argument->kind == OBJECT ? find((handle)(uintptr_t)argument->word, IMAGE) : NULL;
        uint64_t size = argument->kind == UNSET ? UINT64_MAX : argument->kind == LOCAL ? argument->word : 0;
        has_carried_image |= image && *image->memory.carried;
        append(&sizes, &size, sizeof size);
    }
    unlock();
    put_sizes(&request, c->global, c->dimensions), put_sizes(&request, c->local, c->dimensions);
    put_and_free(&request, sizes);
    PUT_WORDS(&request, !has_carried_image, abilities & CL_EXEC_NATIVE_KERNEL && !arguments->kernel.opaque);
    cl_int status = ask(request, &answer);
    const size_t local[] = {word_in(answer, 0), word_in(answer, 1), word_in(answer, 2)};
    for (size_t i = LENGTH(local); word_in(answer, i) && (status || i == LENGTH(local)); i++)
        status = word_in(answer, i) == SIMULATED ? run_simulated(c, kernel, local, event)
                                                 : run_on_device(c, kernel, arguments, local, event);
    if (!status && c->call && event) follow_launch(*event);
    if (status == CL_INVALID_PROGRAM_EXECUTABLE) ask(request_about("cannot_run", kernel), NULL);
    free(answer.data);
    return status;
}
