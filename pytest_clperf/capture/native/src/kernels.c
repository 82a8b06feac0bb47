/* The kernels of a measurement. Each pair of a name and a program in one call has a slot, which
   describes its first launch. A later call takes over the slots of the same name.

   A slot holds a reference to the program, so that it can be described after its maker released
   it. A reference to the kernel would stop the program from being built again. */
#include "recorder.h"

enum { PROGRAMS_PER_NAME = 64 };

static Launched *slots;
static size_t slot_count;

EXPORT const Launched *clperf_launched(size_t slot) { return slot < slot_count ? &slots[slot] : NULL; }

static void identify(Object *kernel) {
    __auto_type query = DRIVER(kernel->key, GetKernelInfo);
    size_t size = 0;
    query(kernel->key, CL_KERNEL_FUNCTION_NAME, 0, NULL, &size);
    kernel->kernel.name = memset(resized(NULL, size + 1), 0, size + 1);
    query(kernel->key, CL_KERNEL_FUNCTION_NAME, size, kernel->kernel.name, NULL);
    query(kernel->key, CL_KERNEL_PROGRAM, sizeof(handle), &kernel->kernel.program, NULL);
}

static int64_t memory_of(handle kernel, handle device, cl_uint name) {
    int64_t size;
    return DRIVER(kernel, GetKernelWorkGroupInfo)(kernel, device, name, sizeof size, &size, NULL)
               ? -1 : size;
}

static void describe(Launched *slot, const Command *c, const Object *kernel, handle device) {
    slot->call = c->call;
    slot->dimensions = c->dimensions;
    for (cl_uint i = 0; i < 3; i++) {
        slot->global[i] = c->global && i < c->dimensions ? c->global[i] : 0;
        slot->local[i] = c->local && i < c->dimensions ? c->local[i] : 0;
    }
    const Argument *arguments = kernel->owned;
    uint64_t local_arguments = 0;
    for (size_t i = 0; i < kernel->owned_size / sizeof *arguments; i++)
        local_arguments += arguments[i].kind == LOCAL ? arguments[i].value : 0;
    if (slot->kernel_serial == kernel->serial && slot->local_arguments == local_arguments) return;
    slot->kernel_serial = kernel->serial;
    slot->local_arguments = local_arguments;
    slot->private_memory = memory_of(c->kernel, device, CL_KERNEL_PRIVATE_MEM_SIZE);
    slot->local_memory = memory_of(c->kernel, device, CL_KERNEL_LOCAL_MEM_SIZE);
}

/* Needs the lock. The caller releases `replaced_program` once it has given the lock back. */
uint32_t slot_of(const Command *c, handle device, handle *replaced_program) {
    Object *kernel = find_or_remember(c->kernel, KERNEL);
    if (kernel->call == c->call) return kernel->number;
    if (!kernel->kernel.name) identify(kernel);
    kernel->call = c->call;
    handle program = kernel->kernel.program;
    uint64_t build = find_or_remember(program, PROGRAM)->serial;
    Launched *slot = NULL;
    size_t programs = 0;
    for (uint32_t i = 0; i < slot_count; i++) {
        if (strcmp((char *)(uintptr_t)slots[i].name, kernel->kernel.name)) continue;
        if (slots[i].call != c->call) {
            slot = &slots[i];
            break;
        }
        if (slots[i].build == build) return kernel->number = i;
        if (++programs == PROGRAMS_PER_NAME) {
            slots[i].build = 0; /* the name's code is not wholly known */
            return kernel->number = i;
        }
    }
    if (!slot) {
        size_t size = strlen(kernel->kernel.name) + 1;
        slot = APPEND(slots, slot_count);
        *slot = (Launched){.name = (uintptr_t)memcpy(resized(NULL, size), kernel->kernel.name, size)};
        slot->identity = digest_of(kernel->kernel.name, size) + programs;
    }
    if (program && slot->program != (uintptr_t)program) {
        /* On Intel's CPU runtime, a kernel does not keep its program's handle valid. */
        if (!folder && DRIVER(program, RetainProgram)(program)) program = NULL;
        *replaced_program = (handle)(uintptr_t)slot->program;
        slot->program = (uintptr_t)program;
    }
    slot->build = build;
    slot->device = (uintptr_t)device;
    describe(slot, c, kernel, device);
    kernel->number = (uint32_t)(slot - slots);
    if (folder) files_note_kernel(kernel->number);
    return kernel->number;
}

void kernels_clear(void) {
    for (size_t i = 0; i < slot_count; i++) {
        handle program = (handle)(uintptr_t)slots[i].program;
        if (program) DRIVER(program, ReleaseProgram)(program);
    }
    kernels_forget();
}

void kernels_forget(void) {
    while (slot_count) free((char *)(uintptr_t)slots[--slot_count].name);
}
