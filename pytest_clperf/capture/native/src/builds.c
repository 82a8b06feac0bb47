/* What each program was built from, and the binaries of those whose kernels were launched. */
#include "recorder.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* To make a binary, PoCL compiles each kernel of the program once more. */
enum { MOST_KERNELS_FOR_POCL = 32 };

atomic_bool keeps_sources;
static char *sources_folder;

/* Where to leave the recipe of each binary that a program takes, as a cache of programs does. */
EXPORT void clperf_keep_sources(const char *folder) {
    lock();
    free(sources_folder);
    sources_folder = folder ? strdup(folder) : NULL;
    keeps_sources = folder != NULL;
    unlock();
}

void remember_source(const Build *build, const void *binary, size_t size) {
    if (!sources_folder || is_targets_binary(binary, size)) return;
    char *stem = new_stem(sources_folder), *from = NULL, *to = NULL;
    if (append_to_file(stem, "part", copy_of(build->recipe)) && asprintf(&from, "%s.part", stem) > 0 &&
        asprintf(&to, "%s/%016" PRIx64 ".recipe", sources_folder, digest_of(binary, size)) > 0)
        rename(from, to);
    free(stem), free(from), free(to);
}

/* A note of "source", "binary" or "other", with the options, the working folder, the text or the
   binary's digest, and each header's name and text. */
Bytes recipe_of(handle program, const char *options, cl_uint header_count, const handle *headers,
                const char **names) {
    uint64_t binary = find_or_adopt(program, PROGRAM)->program.binary;
    Bytes source = binary ? (Bytes){0} : ANSWER(GetProgramInfo, program, CL_PROGRAM_SOURCE);
    Bytes recipe = {0}, note = new_note(binary ? "binary" : *source.data ? "source" : "other");
    char *folder = getcwd(NULL, 0);
    put_text(&note, options);
    put_text(&note, folder);
    free(folder);
    if (binary) PUT_WORDS(&note, binary);
    else put_and_free(&note, source);
    for (cl_uint i = 0; headers && names && i < header_count && headers[i]; i++) {
        put_text(&note, names[i]);
        put_and_free(&note, ANSWER(GetProgramInfo, headers[i], CL_PROGRAM_SOURCE));
    }
    put_and_free(&recipe, note);
    return recipe;
}

/* Also for a program that was built before the hooks were there. */
Build *build_of(handle program) {
    Object *object = find_or_adopt(program, PROGRAM);
    if (object->build) return object->build;
    Bytes devices = ANSWER(GetProgramInfo, program, CL_PROGRAM_DEVICES);
    handle device = devices.size ? *(handle *)devices.data : NULL;
    __auto_type query = DRIVER(program, GetProgramBuildInfo);
    size_t size = 0;
    if (device) query(program, device, CL_PROGRAM_BUILD_OPTIONS, 0, NULL, &size);
    char *options = zeroed(size + 1);
    if (size) query(program, device, CL_PROGRAM_BUILD_OPTIONS, size, options, NULL);
    object->build = new_build(recipe_of(program, options, 0, NULL, NULL));
    free(options), free(devices.data);
    return object->build;
}

static handle program_of(handle kernel) {
    handle program;
    return ASK(GetKernelInfo, kernel, CL_KERNEL_PROGRAM, program) ? program : NULL;
}

Object *kernel_object(handle key) {
    Object *kernel = find_or_adopt(key, KERNEL);
    if (!kernel->owned.data) kernel->owned = ANSWER(GetKernelInfo, key, CL_KERNEL_FUNCTION_NAME);
    if (!kernel->build) {
        handle program = program_of(key);
        kernel->build = program ? share_build(build_of(program)) : new_build((Bytes){0});
    }
    return kernel;
}

/* The recorder holds the program, so that its binary can be read after the timed calls. It holds
   no kernel, since that would stop the program from being built again. */
void build_launched(Build *build, handle kernel, handle device, handle context) {
    share_build(build);
    if (build->slots++) return;
    handle program = program_of(kernel), root = root_of(device);
    build->variables = -1;
    /* On Intel's CPU runtime, a kernel does not keep its program's handle valid. */
    if (!program || DRIVER(kernel, RetainProgram)(program)) return;
    build->held = program, build->context = context;
    build->binary_is_slow = is_pocl(root) && !target_record(program, TARGET_PROGRAM);
    Bytes devices = ANSWER(GetProgramInfo, program, CL_PROGRAM_DEVICES);
    build->device_index = 0;
    for (size_t i = 0; i < devices.size / sizeof(handle); i++)
        if (((handle *)devices.data)[i] == device || ((handle *)devices.data)[i] == root)
            build->device_index = i;
    free(devices.data);
    size_t variables = 0; /* NVIDIA's driver writes only half of it */
    if (!DRIVER(program, GetProgramBuildInfo)(program, device,
            CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE, sizeof variables, &variables, NULL))
        build->variables = (int64_t)variables;
}

void build_read_binary(Build *build, bool even_if_slow) {
    handle program = build->held;
    size_t kernels = 0;
    if (!program || build->binary.data) return;
    if (build->binary_is_slow &&
        !(even_if_slow && ASK(GetProgramInfo, program, CL_PROGRAM_NUM_KERNELS, kernels) &&
          kernels <= MOST_KERNELS_FOR_POCL))
        return;
    Bytes sizes = ANSWER(GetProgramInfo, program, CL_PROGRAM_BINARY_SIZES);
    size_t length = sizes.size / sizeof(size_t), *size = (size_t *)sizes.data;
    char **binaries = zeroed(length * sizeof *binaries);
    for (size_t i = 0; i < length; i++) binaries[i] = resized(NULL, size[i]);
    if (build->device_index < length && !DRIVER(program, GetProgramInfo)(
            program, CL_PROGRAM_BINARIES, length * sizeof *binaries, binaries, NULL))
        append(&build->binary, binaries[build->device_index], size[build->device_index]);
    while (length) free(binaries[--length]);
    free(binaries), free(sizes.data);
}

static void release_program(Build *build) {
    if (build->held) release_after_unlock(DRIVER(build->held, ReleaseProgram), build->held);
    build->held = NULL;
}

/* For when the recorder's reference would be noticed. The last chance to read the binary. */
void build_let_go(Build *build) {
    if (!build) return;
    build_read_binary(build, recording && inspecting);
    release_program(build);
}

void build_unlaunched(Build *build) {
    if (build && !--build->slots) release_program(build), clear(&build->binary);
    drop_build(build);
}

Bytes build_note(const Build *build) {
    Bytes note = new_note("build");
    PUT_WORDS(&note, build->serial, (uint64_t)build->variables);
    put(&note, build->recipe.data, build->recipe.size);
    put(&note, build->binary.data, build->binary.size);
    return note;
}
