/* With a target, programs and kernels are the server's. Their handles are those of a real program
   that has one empty kernel. A record beside each handle says what it stands for. */
#include "recorder.h"

#include <unistd.h>

#define HANDLE_KERNEL "clperf_handle"
static const char MAGIC[] = "CLPERF TARGET BINARY\n"; /* as in capture/standin/binaries.py */

static handle beside(handle key) { return (handle)((uintptr_t)key | 1); }
static handle handle_of(const Object *record) { return (handle)((uintptr_t)record->key & ~(uintptr_t)1); }

/* A record lives for as long as its handle is valid. */
Object *target_record(handle key, Kind kind) {
    if (!ever_had_target) return NULL;
    lock();
    Object *record = find(beside(key), kind);
    unlock();
    return record;
}

static Object *new_record(handle key, Kind kind, Object *program, Bytes text, uint64_t build) {
    lock();
    Object *record = remember(beside(key), kind, program);
    record->owned = text, record->target.build = build, record->target.program = program;
    if (program) program->target.kernels++;
    unlock();
    return record;
}

/* What belongs to one build of a program. Needs the lock. */
static void drop_launched(const Object *program) {
    handle runner = program->target.runner, variables = program->target.variables;
    if (runner) release_after_unlock(REAL(runner, ReleaseProgram), runner);
    if (variables) forget(find(variables, BUFFER)), release_after_unlock(REAL(variables, ReleaseMemObject), variables);
}

static void gone(const Object *record) {
    handle key = handle_of(record), runner = record->target.runner;
    if (record->kind == TARGET_PROGRAM) {
        drop_launched(record);
        release_after_unlock(REAL(key, ReleaseProgram), key);
    } else {
        record->target.program->target.kernels--;
        if (runner) release_after_unlock(REAL(runner, ReleaseKernel), runner);
        release_after_unlock(REAL(key, ReleaseKernel), key);
    }
}

#define COUNTED(Type, kind)                                        \
    STAND_IN(cl_int, Retain##Type, handle key) {                   \
        Object *record = target_record(key, kind);                 \
        if (!record) return REAL(key, Retain##Type)(key);          \
        LOCKED(hold(record));                                      \
        return CL_SUCCESS;                                         \
    }                                                              \
    STAND_IN(cl_int, Release##Type, handle key) {                  \
        Object *record = target_record(key, kind);                 \
        if (!record) return REAL(key, Release##Type)(key);         \
        LOCKED(drop_for_good(record, gone));                       \
        return CL_SUCCESS;                                         \
    }
COUNTED(Program, TARGET_PROGRAM)
COUNTED(Kernel, TARGET_KERNEL)

Bytes request_about(const char *kind, const Object *record) {
    Bytes request = new_note(kind);
    PUT_WORDS(&request, record->target.build);
    if (record->kind == TARGET_KERNEL) put(&request, record->owned.data, record->owned.size);
    return request;
}

static handle new_program(handle context, Bytes source, uint64_t build, cl_int *error) {
    const char *text = "kernel void " HANDLE_KERNEL "(void) {}";
    handle program = REAL(context, CreateProgramWithSource)(context, 1, &text, NULL, error);
    if (program) new_record(program, TARGET_PROGRAM, NULL, source, build);
    else free(source.data);
    return program;
}

STAND_IN(handle, CreateProgramWithSource, handle context, cl_uint length, const char **texts,
         const size_t *sizes, cl_int *error) {
    if (!meets_target()) return REAL(context, CreateProgramWithSource)(context, length, texts, sizes, error);
    if (!length || !texts) return refused(CL_INVALID_VALUE, error);
    for (cl_uint i = 0; i < length; i++)
        if (!texts[i]) return refused(CL_INVALID_VALUE, error);
    Bytes source = {0};
    for (cl_uint i = 0; i < length; i++)
        append(&source, texts[i], strnlen(texts[i], sizes && sizes[i] ? sizes[i] : PTRDIFF_MAX));
    return new_program(context, source, 0, error);
}

bool is_targets_binary(const void *binary, size_t size) {
    return binary && size >= sizeof MAGIC && !memcmp(binary, MAGIC, sizeof MAGIC - 1);
}

STAND_IN(handle, CreateProgramWithBinary, handle context, cl_uint length, const handle *devices,
         const size_t *sizes, const void **binaries, cl_int *statuses, cl_int *error) {
    if (!length || !sizes || !binaries || !meets_target() || !is_targets_binary(*binaries, *sizes))
        return REAL(context, CreateProgramWithBinary)(context, length, devices, sizes, binaries, statuses, error);
    Bytes request = new_note("load"), answer;
    put(&request, *binaries, *sizes);
    cl_int status = ask_anew(request, &answer);
    uint64_t build = word_in(answer, 0);
    free(answer.data);
    for (cl_uint i = 0; statuses && i < length; i++) statuses[i] = status;
    return status ? refused(status, error) : new_program(context, (Bytes){0}, build, error);
}

/* The program's variables of program scope lie in a buffer that only the simulator is given. */
static handle new_variables(handle program, Bytes contents) {
    handle context, buffer = NULL;
    if (contents.size && ASK(GetProgramInfo, program, CL_PROGRAM_CONTEXT, context))
        buffer = REAL(context, CreateBuffer)(context, CL_MEM_COPY_HOST_PTR, contents.size, contents.data, NULL);
    if (buffer) LOCKED(remember(buffer, BUFFER, NULL)->memory.size = contents.size);
    return buffer;
}

typedef void Notify(handle program, void *data);

static cl_int build(Object *program, Bytes request, Notify *notify, void *data) {
    if (program->target.kernels || (data && !notify)) {
        free(request.data);
        return program->target.kernels ? CL_INVALID_OPERATION : CL_INVALID_VALUE;
    }
    handle key = handle_of(program);
    Bytes answer;
    cl_int status = ask_anew(request, &answer);
    Bytes rest = answer;
    uint64_t number = word_in(take_field(&rest), 0);
    handle variables = new_variables(key, take_field(&rest));
    free(answer.data);
    lock();
    drop_launched(program);
    program->target.build = number, program->target.variables = variables;
    program->target.runner = NULL, program->target.runner_was_tried = false;
    unlock();
    if (!status && !program->target.has_handles) {
        begin_own_time();
        program->target.has_handles = !(status = REAL(key, BuildProgram)(key, 0, NULL, "", NULL, NULL));
        end_own_time();
    }
    if (notify) notify(key, data);
    return status;
}

static Bytes request_to(const char *step, const Object *program, const char *options) {
    Bytes request = request_about(step, program);
    char *folder = getcwd(NULL, 0);
    put(&request, program->owned.data, program->owned.size);
    put_text(&request, options), put_text(&request, folder);
    free(folder);
    return request;
}

STAND_IN(cl_int, BuildProgram, handle program, cl_uint length, const handle *devices,
         const char *options, void *notify, void *data) {
    Object *record = target_record(program, TARGET_PROGRAM);
    if (!record) return REAL(program, BuildProgram)(program, length, devices, options, notify, data);
    return build(record, request_to("build", record, options), (Notify *)notify, data);
}

STAND_IN(cl_int, CompileProgram, handle program, cl_uint length, const handle *devices, const char *options,
         cl_uint header_count, const handle *headers, const char **names, void *notify, void *data) {
    Object *record = target_record(program, TARGET_PROGRAM);
    if (!record)
        return REAL(program, CompileProgram)(program, length, devices, options, header_count, headers, names, notify, data);
    if (header_count && !(headers && names)) return CL_INVALID_VALUE;
    Bytes request = request_to("compile", record, options);
    for (cl_uint i = 0; i < header_count; i++) {
        Bytes text = ANSWER(GetProgramInfo, headers[i], CL_PROGRAM_SOURCE);
        put_text(&request, names[i]), put_text(&request, text.data);
        free(text.data);
    }
    return build(record, request, (Notify *)notify, data);
}

STAND_IN(handle, LinkProgram, handle context, cl_uint length, const handle *devices, const char *options,
         cl_uint part_count, const handle *parts, void *notify, void *data, cl_int *error) {
    if (!part_count || !parts || !target_record(*parts, TARGET_PROGRAM))
        return REAL(context, LinkProgram)(context, length, devices, options, part_count, parts, notify, data, error);
    handle program = new_program(context, (Bytes){0}, 0, error);
    if (!program) return NULL;
    Bytes request = new_note("link");
    put_text(&request, options);
    for (cl_uint i = 0; i < part_count; i++) {
        const Object *part = target_record(parts[i], TARGET_PROGRAM);
        PUT_WORDS(&request, part ? part->target.build : 0);
    }
    cl_int status = build(target_record(program, TARGET_PROGRAM), request, (Notify *)notify, data);
    if (error) *error = status;
    return program; /* also after a failure, for its log */
}

#define GIVE(answer) give((Bytes){(char *)&(answer), sizeof(answer)}, size, value, size_out)

static cl_int give_text(Bytes text, size_t size, void *value, size_t *size_out) {
    Bytes ended = copy_of(text);
    ended.size++;
    cl_int status = give(ended, size, value, size_out);
    free(ended.data);
    return status;
}

/* Each of the program's devices has the same binary. */
static cl_int give_binaries(const Object *program, QUERY) {
    cl_uint count = 0;
    Bytes binary;
    (void)ASK(GetProgramInfo, handle_of(program), CL_PROGRAM_NUM_DEVICES, count);
    if (value && size < count * sizeof(void *)) return CL_INVALID_VALUE;
    cl_int status = ask_anew(request_about("binary", program), &binary);
    for (cl_uint i = 0; value && i < count; i++)
        if (name == CL_PROGRAM_BINARY_SIZES) ((size_t *)value)[i] = binary.size;
        else give(binary, binary.size, ((void **)value)[i], NULL);
    if (size_out) *size_out = count * sizeof(void *);
    free(binary.data);
    return status;
}

STAND_IN(cl_int, GetProgramInfo, handle program, QUERY) {
    const Object *record = target_record(program, TARGET_PROGRAM);
    cl_uint holds = record ? (cl_uint)record->holds : 0;
    if (!record || (name >= CL_PROGRAM_CONTEXT && name <= CL_PROGRAM_DEVICES))
        return REAL(program, GetProgramInfo)(program, name, size, value, size_out);
    if (name == CL_PROGRAM_REFERENCE_COUNT) return GIVE(holds);
    if (name == CL_PROGRAM_SOURCE) return give_text(record->owned, size, value, size_out);
    if (name == CL_PROGRAM_BINARY_SIZES || name == CL_PROGRAM_BINARIES) return give_binaries(record, name, size, value, size_out);
    return ask_query(request_about("program", record), name, size, value, size_out);
}

STAND_IN(cl_int, GetProgramBuildInfo, handle program, handle device, QUERY) {
    const Object *record = target_record(program, TARGET_PROGRAM);
    if (!record) return REAL(program, GetProgramBuildInfo)(program, device, name, size, value, size_out);
    return ask_query(request_about("program", record), name, size, value, size_out);
}

static handle new_kernel(Object *program, Bytes name, cl_int *error) {
    handle key = handle_of(program), kernel = REAL(key, CreateKernel)(key, HANDLE_KERNEL, error);
    if (kernel) new_record(kernel, TARGET_KERNEL, program, copy_of(name), program->target.build);
    return kernel;
}

STAND_IN(handle, CreateKernel, handle program, const char *name, cl_int *error) {
    Object *record = target_record(program, TARGET_PROGRAM);
    if (!record) return REAL(program, CreateKernel)(program, name, error);
    if (!name) return refused(CL_INVALID_VALUE, error);
    Bytes request = request_about("has_kernel", record);
    put_text(&request, name);
    cl_int status = ask(request, NULL);
    return status ? refused(status, error) : new_kernel(record, (Bytes){(char *)name, strlen(name)}, error);
}

STAND_IN(handle, CloneKernel, handle kernel, cl_int *error) {
    const Object *record = target_record(kernel, TARGET_KERNEL);
    return record ? new_kernel(record->target.program, record->owned, error) : REAL(kernel, CloneKernel)(kernel, error);
}

STAND_IN(cl_int, CreateKernelsInProgram, handle program, cl_uint room, handle *kernels, cl_uint *length) {
    Object *record = target_record(program, TARGET_PROGRAM);
    if (!record) return REAL(program, CreateKernelsInProgram)(program, room, kernels, length);
    Bytes names;
    cl_uint count = 0;
    cl_int status = ask(request_about("kernels", record), &names);
    for (Bytes rest = names; rest.size; take_field(&rest)) count++;
    if (kernels && room < count) status = CL_INVALID_VALUE;
    for (Bytes rest = names; kernels && rest.size && !status;) *kernels++ = new_kernel(record, take_field(&rest), &status);
    if (length && !status) *length = count;
    free(names.data);
    return status;
}

STAND_IN(cl_int, GetKernelInfo, handle kernel, QUERY) {
    const Object *record = target_record(kernel, TARGET_KERNEL);
    if (!record || name == CL_KERNEL_CONTEXT) return REAL(kernel, GetKernelInfo)(kernel, name, size, value, size_out);
    cl_uint holds = (cl_uint)record->holds;
    handle program = handle_of(record->target.program);
    if (name == CL_KERNEL_REFERENCE_COUNT) return GIVE(holds);
    if (name == CL_KERNEL_PROGRAM) return GIVE(program);
    return ask_query(request_about("kernel", record), name, size, value, size_out);
}

STAND_IN(cl_int, GetKernelArgInfo, handle kernel, cl_uint index, QUERY) {
    const Object *record = target_record(kernel, TARGET_KERNEL);
    if (!record) return REAL(kernel, GetKernelArgInfo)(kernel, index, name, size, value, size_out);
    Bytes request = request_about("parameter", record);
    PUT_WORDS(&request, index);
    return ask_query(request, name, size, value, size_out);
}

STAND_IN(cl_int, GetKernelWorkGroupInfo, handle kernel, handle device, QUERY) {
    const Object *record = target_record(kernel, TARGET_KERNEL);
    if (!record) return REAL(kernel, GetKernelWorkGroupInfo)(kernel, device, name, size, value, size_out);
    Bytes request = request_about("work_group", record);
    lock();
    const Object *object = find(kernel, KERNEL);
    PUT_WORDS(&request, object ? object->kernel.local_arguments : 0);
    unlock();
    return ask_query(request, name, size, value, size_out);
}

STAND_IN(cl_int, GetKernelSubGroupInfo, handle kernel, handle device, cl_uint name, size_t input_size,
         const void *input, size_t size, void *value, size_t *size_out) {
    const Object *record = target_record(kernel, TARGET_KERNEL);
    if (!record) return REAL(kernel, GetKernelSubGroupInfo)(kernel, device, name, input_size, input, size, value, size_out);
    Bytes request = request_about("sub_group", record);
    put(&request, input, input ? input_size : 0), PUT_WORDS(&request, size);
    return ask_query(request, name, size, value, size_out);
}
