/* Describe a launch's sizes, arguments and memory for the simulator. capture/wire.py reads that. */
#include "recorder.h"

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
        put_text(to, "value"), PUT_WORDS(to, mix(monotonic_ns(), argument->word)); /* equals no other */
        launch->lost = "argument";
    }
}

void describe_arguments(Launch *launch, handle key) {
    const Object *kernel = kernel_object(key), *record = target_record(key, TARGET_KERNEL);
    for (size_t i = 0; i < kernel->argument_count; i++) put_argument(launch, &kernel->arguments[i]);
    handle variables = record ? record->target.program->target.variables : NULL;
    if (variables) {
        Memory *memory = memory_in(launch, find(variables, BUFFER));
        launch->variables = (uint64_t)(memory - launch->memories) + 1;
    }
}

void put_sizes(Bytes *to, const size_t *sizes, cl_uint dimensions) {
    uint64_t words[3];
    for (cl_uint i = 0; sizes && i < dimensions; i++) words[i] = sizes[i];
    put(to, words, sizes ? dimensions * sizeof *words : 0);
}

void put_launch(Bytes *to, const Command *c, const size_t *local, const Launch *launch) {
    Bytes memories = {0};
    put_sizes(to, c->global, c->dimensions), put_sizes(to, local, c->dimensions);
    put_sizes(to, c->offset, c->dimensions);
    for (size_t i = 0; i < launch->memory_count; i++) {
        const Memory *memory = &launch->memories[i];
        append(&memories, (uint64_t[]){memory->size, memory->digest, memory->object.serial}, 3 * sizeof(uint64_t));
    }
    put_and_free(to, memories);
    put(to, launch->arguments.data, launch->arguments.size);
    PUT_WORDS(to, launch->variables);
}

void begin_reading(const Command *c) {
    cl_flags properties;
    if (c->wait_count && c->wait_list) DRIVER(c->queue, WaitForEvents)(c->wait_count, c->wait_list);
    if (ASK(GetCommandQueueInfo, c->queue, CL_QUEUE_PROPERTIES, properties) && !(properties & CL_QUEUE_OUT_OF_ORDER))
        DRIVER(c->queue, Finish)(c->queue);
    begin_own_time();
}
