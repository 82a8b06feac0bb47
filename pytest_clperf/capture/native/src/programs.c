/* Hooks for making, building and releasing programs. */
#include "recorder.h"

static handle made(handle program, uint64_t binary) {
    if (program) LOCKED(remember(program, PROGRAM, NULL)->program.binary = binary);
    return program;
}

HOOK(handle, CreateProgramWithSource, handle context, cl_uint length, const char **texts,
     const size_t *sizes, cl_int *error) {
    return made(DRIVER(context, CreateProgramWithSource)(context, length, texts, sizes, error), 0);
}

HOOK(handle, CreateProgramWithBinary, handle context, cl_uint length, const handle *devices,
     const size_t *sizes, const void **binaries, cl_int *statuses, cl_int *error) {
    __auto_type create = DRIVER(context, CreateProgramWithBinary);
    handle program = create(context, length, devices, sizes, binaries, statuses, error);
    return made(program, program ? digest_of(binaries[0], sizes[0]) : 0);
}

HOOK(handle, CreateProgramWithIL, handle context, const void *code, size_t size, cl_int *error) {
    handle program = REPLACED(context, CreateProgramWithIL)(context, code, size, error);
    return made(program, program ? digest_of(code, size) : 0);
}

HOOK(handle, CreateProgramWithBuiltInKernels, handle context, cl_uint length, const handle *devices,
     const char *names, cl_int *error) {
    return made(DRIVER(context, CreateProgramWithBuiltInKernels)(context, length, devices, names, error), 0);
}

RETAIN_HOOK(RetainProgram)
RELEASE_HOOK(ReleaseProgram, PROGRAM)

/* Comes before the driver's build, whose callback may make kernels. Gives the earlier build. */
static Build *building(handle program, const char *options, cl_uint header_count,
                       const handle *headers, const char **names) {
    count(BUILDS, 1);
    lock();
    Object *object = find_or_adopt(program, PROGRAM);
    Build *earlier = object->build;
    build_let_go(earlier);
    object->build = new_build(recipe_of(program, options, header_count, headers, names));
    unlock();
    /* An event may hold a kernel, which would stop the build. */
    if (earlier) sampling_interrupt(), log_retire(SIZE_MAX);
    return earlier;
}

/* A program that could not be built again keeps its earlier build. */
static cl_int built(handle program, Build *earlier, cl_int status) {
    lock();
    Object *object = find(program, PROGRAM);
    if (status && earlier && object) drop_build(object->build), object->build = earlier;
    else drop_build(earlier);
    unlock();
    return status;
}

/* False if the program has been built again since. */
EXPORT int clperf_is_build(handle program, uint64_t serial) {
    lock();
    const Object *object = find(program, PROGRAM);
    bool is_same = !object || !object->build || object->build->serial == serial;
    unlock();
    return is_same;
}

HOOK(cl_int, BuildProgram, handle program, cl_uint length, const handle *devices,
     const char *options, void *notify, void *data) {
    Build *earlier = building(program, options, 0, NULL, NULL);
    return built(program, earlier, DRIVER(program, BuildProgram)(program, length, devices, options, notify, data));
}

HOOK(cl_int, CompileProgram, handle program, cl_uint length, const handle *devices,
     const char *options, cl_uint header_count, const handle *headers, const char **names,
     void *notify, void *data) {
    Build *earlier = building(program, options, header_count, headers, names);
    return built(program, earlier, DRIVER(program, CompileProgram)(
        program, length, devices, options, header_count, headers, names, notify, data));
}

HOOK(handle, LinkProgram, handle context, cl_uint length, const handle *devices,
     const char *options, cl_uint part_count, const handle *parts, void *notify, void *data,
     cl_int *error) {
    count(BUILDS, 1);
    handle program = DRIVER(context, LinkProgram)(
        context, length, devices, options, part_count, parts, notify, data, error);
    if (!program) return NULL;
    Bytes recipe = {0}, note = new_note("link");
    lock();
    for (cl_uint i = 0; i < part_count; i++)
        append(&recipe, build_of(parts[i])->recipe.data, build_of(parts[i])->recipe.size);
    put_text(&note, options), put_text(&note, ""), put_text(&note, "");
    put_and_free(&recipe, note);
    remember(program, PROGRAM, NULL)->build = new_build(recipe);
    unlock();
    return program;
}

static void remember_sources(handle program, void *const *binaries, size_t length) {
    Bytes sizes = ANSWER(GetProgramInfo, program, CL_PROGRAM_BINARY_SIZES);
    const size_t *size = (size_t *)sizes.data;
    lock();
    for (size_t i = 0; i < length && i < sizes.size / sizeof *size; i++)
        if (binaries[i] && size[i]) remember_source(build_of(program), binaries[i], size[i]);
    unlock();
    free(sizes.data);
}

HOOK(cl_int, GetProgramInfo, handle program, QUERY) {
    cl_int status = DRIVER(program, GetProgramInfo)(program, name, size, value, size_out);
    if (status || !value) return status;
    if (name == CL_PROGRAM_BINARIES && keeps_sources) remember_sources(program, value, size / sizeof(void *));
    if (name == CL_PROGRAM_REFERENCE_COUNT) {
        lock();
        const Object *object = find(program, PROGRAM);
        if (object && object->build && object->build->held) --*(cl_uint *)value;
        unlock();
    }
    return status;
}
