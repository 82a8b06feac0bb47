/* With a target, images have its formats. An image of a format that the device lacks is carried by
   one with pixels of the same size, and only the simulator runs the kernels that take it. */
#include "recorder.h"

static bool device_has(handle context, cl_flags flags, cl_uint type, const cl_uint *format) {
    cl_uint formats[1024][2], count = 0;
    cl_flags access = flags & (CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY) ?: CL_MEM_READ_WRITE;
    if (REAL(context, GetSupportedImageFormats)(context, access, type, LENGTH(formats), formats, &count)) return true;
    for (cl_uint i = 0; i < count && i < LENGTH(formats); i++)
        if (!memcmp(formats[i], format, sizeof *formats)) return true;
    return false;
}

cl_int check_image(handle context, cl_flags flags, const cl_uint **format, const ImageShape *shape, cl_uint carrier[2]) {
    if (!meets_target() || !*format || !shape) return CL_SUCCESS;
    Bytes request = new_note("image"), answer;
    PUT_WORDS(&request, (*format)[0], (*format)[1], shape->type, shape->width, shape->height, shape->depth, shape->layers);
    cl_int status = ask(request, &answer);
    if (!status && answer.size && !device_has(context, flags, shape->type, *format))
        carrier[0] = (cl_uint)word_in(answer, 0), carrier[1] = (cl_uint)word_in(answer, 1), *format = carrier;
    free(answer.data);
    return status;
}

static bool is_carried(handle image, cl_uint format[2]) {
    if (!ever_had_target) return false;
    lock();
    const Object *object = find(image, IMAGE);
    bool found = object && *object->memory.carried;
    if (found) memcpy(format, object->memory.carried, sizeof object->memory.carried);
    unlock();
    return found;
}

STAND_IN(cl_int, GetImageInfo, handle image, QUERY) {
    cl_uint format[2];
    if (name == CL_IMAGE_FORMAT && is_carried(image, format))
        return give((Bytes){(char *)format, sizeof format}, size, value, size_out);
    return REAL(image, GetImageInfo)(image, name, size, value, size_out);
}

STAND_IN(cl_int, EnqueueFillImage, handle queue, handle image, const void *color, const size_t *origin,
         const size_t *region, EVENTS) {
    cl_uint format[2];
    Bytes answer = {0};
    cl_int status = CL_SUCCESS;
    if (color && is_carried(image, format)) {
        Bytes request = new_note("fill_color");
        PUT_WORDS(&request, format[0], format[1]), put(&request, color, format[0] == CL_DEPTH ? 4 : 16);
        status = ask(request, &answer), color = answer.data;
    }
    status = status ?: REAL(queue, EnqueueFillImage)(queue, image, color, origin, region, wait_count, wait_list, event);
    free(answer.data);
    return status;
}

STAND_IN(cl_int, GetSupportedImageFormats, handle context, cl_flags flags, cl_uint type, cl_uint room,
         cl_uint (*formats)[2], cl_uint *length) {
    cl_int status = REAL(context, GetSupportedImageFormats)(context, flags, type, room, formats, length);
    if (status || !meets_target()) return status;
    Bytes answer;
    status = ask(new_note("image_formats"), &answer);
    size_t count = answer.size / sizeof *formats;
    if (formats && count) memcpy(formats, answer.data, (count < room ? count : room) * sizeof *formats);
    if (length) *length = (cl_uint)count;
    free(answer.data);
    return status;
}
