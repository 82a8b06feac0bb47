// Images and samplers. An image is the address of its descriptor, and a sampler is its CLK_ bits.
//
// The simulator charges a call of a function named __clperf_image_* as one request to the texture unit.
// Within one, the pixels are in global memory and all else is in constant memory.
// A place is (x, y, z), where z is the layer if the image has fewer than three axes.

#define IMAGE constant __clperf_descriptor *
#define DESCRIPTOR(image) ((IMAGE)AS(ulong, image))
#define ADDRESSING(sampler) ((sampler) & 0xe)
HOOK constant void *__translate_sampler_initializer(int bits) { return (constant void *)(ulong)bits; }

BUILTIN int3 __clperf_extent(IMAGE image, int axes) {
    return max((int3)(image->width, image->height, axes == 3 ? image->depth : image->array_size), 1);
}
BUILTIN global uchar *__clperf_pixel(IMAGE image, int3 at) {
    return image->pixels + (((long)at.z * max(image->height, 1) + at.y) * image->width + at.x) * image->element_size;
}

// Which of a pixel's channels holds red, green, blue and alpha. 4 stands for zero, and 5 for one.
BUILTIN uint4 __clperf_channels(int order) {
    uint digits = order == CLK_RGBA ? 0x3210 : order == CLK_BGRA ? 0x3012 : order == CLK_ARGB ? 0x0321
                : order == CLK_ABGR ? 0x0123 : order == CLK_A ? 0x0444 : order == CLK_RA ? 0x1440
                : order == CLK_RG || order == CLK_RGx ? 0x5410 : order == CLK_RGB || order == CLK_RGBx ? 0x5210
                : order == CLK_sRGBA ? 0x3210 : order == CLK_sBGRA ? 0x3012
                : order == CLK_INTENSITY ? 0x0000 : order == CLK_LUMINANCE ? 0x5000 : 0x5440;
    return (uint4)digits >> (uint4)(0, 4, 8, 12) & 15;
}
#define IS_SRGB(order) ((order) == CLK_sRGBA || (order) == CLK_sBGRA)
#define IS_PACKED(type) ((type) >= CLK_UNORM_SHORT_565 && (type) <= CLK_UNORM_INT_101010)
#define IS_INTEGER(type) ((type) >= CLK_SIGNED_INT8 && (type) <= CLK_UNSIGNED_INT32)
#define HAS_SIGN(type) ((type) <= CLK_SNORM_INT16 || ((type) >= CLK_SIGNED_INT8 && (type) <= CLK_SIGNED_INT32))

// The number of bits in each channel, and the bit of the pixel at which each begins.
BUILTIN uint4 __clperf_widths(int type) {
    if (IS_PACKED(type)) return type == CLK_UNORM_SHORT_565 ? (uint4)(5, 6, 5, 1)
        : type == CLK_UNORM_SHORT_555 ? 5 : 10;
    if (IS_INTEGER(type)) return 8 << (type - CLK_SIGNED_INT8) % 3;
    return type == CLK_FLOAT ? 32 : type == CLK_SNORM_INT8 || type == CLK_UNORM_INT8 ? 8 : 16;
}
BUILTIN uint4 __clperf_starts(int type, uint4 widths) {
    return IS_PACKED(type) ? (uint4)(widths.y + widths.z, widths.z, 0, 0) : widths * (uint4)(0, 1, 2, 3);
}
BUILTIN uint4 __clperf_highest(int type, uint4 widths) { return (uint4)UINT_MAX >> (32 - widths + HAS_SIGN(type)); }
BUILTIN uint __clperf_word(uint4 words, uint index) {
    return index == 0 ? words.x : index == 1 ? words.y : index == 2 ? words.z : words.w;
}
BUILTIN uint4 __clperf_words(uint4 words, uint4 at) {
    return (uint4)(__clperf_word(words, at.x), __clperf_word(words, at.y), __clperf_word(words, at.z),
        __clperf_word(words, at.w));
}

// The bits of a pixel's colour: integers for a format of integers, and otherwise floats.
BUILTIN uint4 __clperf_colour(IMAGE image, uint sampler, int3 at, int axes) {
    int3 last = __clperf_extent(image, axes) - 1, inside = clamp(at, (int3)0, last);
    int size = image->element_size, type = image->channel_type;
    uint4 words = 0;
    if (ADDRESSING(sampler) != CLK_ADDRESS_CLAMP || !any(at != inside && (int3)(0, 1, 2) < axes)) {
        global uchar *pixel = __clperf_pixel(image, inside);
        if (size == 16) words = *(global uint4 *)pixel;
        else if (size == 8) words.lo = *(global uint2 *)pixel;
        else words.x = size == 4 ? *(global uint *)pixel : size == 2 ? *(global ushort *)pixel : *pixel;
    }
    if (type != CLK_FLOAT) {
        uint4 widths = __clperf_widths(type), starts = __clperf_starts(type, widths), spare = 32 - widths;
        words = __clperf_words(words, starts / 32) >> starts << spare;
        words = HAS_SIGN(type) ? AS(uint4, AS(int4, words) >> AS(int4, spare)) : words >> spare;
        if (type == CLK_HALF_FLOAT) words = AS(uint4, __clperf_from_half(convert_ushort4(words)));
        else if (!IS_INTEGER(type)) {
            double4 share = convert_double4(AS(int4, words)) / convert_double4(__clperf_highest(type, widths));
            float4 value = fmax(convert_float4(share), -1.0f);
            if (IS_SRGB(image->channel_order))
                value.xyz = value.xyz <= 0.04045f ? value.xyz / 12.92f
                    : native_powr((value.xyz + 0.055f) / 1.055f, 2.4f);
            words = AS(uint4, value);
        }
    }
    uint4 channels = __clperf_channels(image->channel_order);
    return channels < 4 ? __clperf_words(words, channels) : (channels - 4) * (IS_INTEGER(type) ? 1 : AS(uint, 1.0f));
}

#ifdef CLPERF_FOR_PTXAS
BUILTIN uint4 __clperf_image_fetch(IMAGE image, uint sampler, int3 at, int axes) {
    uint r, g, b, a;
    __asm("suld.b.2d.v4.b32.zero {%0, %1, %2, %3}, [%4, {%5, %6}];"
          : "=r"(r), "=r"(g), "=r"(b), "=r"(a) : "l"(image), "r"(at.x), "r"(at.y + at.z));
    return (uint4)(r, g, b, a);
}
BUILTIN uint4 __clperf_image_sample(IMAGE image, uint sampler, float3 place, int axes) {
    return __clperf_image_fetch(image, sampler, AS(int3, place), axes);
}
BUILTIN void __clperf_image_store(IMAGE image, int3 at, int axes, uint4 colour) {
    __asm volatile("sust.b.2d.v4.b32.zero [%0, {%1, %2}], {%3, %4, %5, %6};"
                   :: "l"(image), "r"(at.x), "r"(at.y + at.z),
                      "r"(colour.x), "r"(colour.y), "r"(colour.z), "r"(colour.w));
}
#else
CALLED uint4 __clperf_image_fetch(IMAGE image, uint sampler, int3 at, int axes) {
    return __clperf_colour(image, sampler, at, axes);
}

CALLED uint4 __clperf_image_sample(IMAGE image, uint sampler, float3 place, int axes) {
    int3 extent = __clperf_extent(image, axes), is_axis = (int3)(0, 1, 2) < axes;
    int3 layer = convert_int3_sat_rte(place);
    bool repeats = ADDRESSING(sampler) == CLK_ADDRESS_REPEAT, is_linear = sampler & CLK_FILTER_LINEAR;
    if (repeats) place -= floor(place);
    if (ADDRESSING(sampler) == CLK_ADDRESS_MIRRORED_REPEAT) place = fabs(place - 2 * rint(place * 0.5f));
    if (sampler & CLK_NORMALIZED_COORDS_TRUE) place *= convert_float3(extent);
    if (is_linear) place -= 0.5f;
    int3 first = convert_int3_sat_rtn(clamp(place, -0x1p30f, 0x1p30f));
    float3 share = place - floor(place);
    float4 sum = 0;
    for (int corner = 0; corner < 1 << axes; corner++) {
        int3 step = (int3)corner >> (int3)(0, 1, 2) & 1, at = first + step;
        if (repeats) at = at < 0 ? at + extent : at >= extent ? at - extent : at;
        uint4 colour = __clperf_colour(image, sampler, is_axis ? at : layer, axes);
        if (!is_linear) return colour;
        float3 weights = is_axis ? (step != 0 ? share : 1 - share) : 1;
        sum += weights.x * weights.y * weights.z * AS(float4, colour);
    }
    return AS(uint4, sum);
}

CALLED void __clperf_image_store(IMAGE image, int3 at, int axes, uint4 colour) {
    if (any(at < 0 || at >= __clperf_extent(image, axes))) return;
    int size = image->element_size, type = image->channel_type;
    uint4 widths = __clperf_widths(type), starts = __clperf_starts(type, widths);
    uint4 channels = __clperf_channels(image->channel_order), values = 0, words = 0;
    float4 value = AS(float4, colour);
    if (IS_SRGB(image->channel_order))
        value.xyz = value.xyz <= 0.0031308f ? value.xyz * 12.92f : 1.055f * native_powr(value.xyz, 1 / 2.4f) - 0.055f;
    // A channel that stands for several colours takes the first of them.
    UNROLLED for (int i = 3; i >= 0; i--) values = channels[i] == (uint4)(0, 1, 2, 3) ? (uint4)AS(uint4,
        value)[i] : values;

    uint4 highest = __clperf_highest(type, widths);
    int4 top = AS(int4, highest);
    if (type == CLK_HALF_FLOAT) values = convert_uint4(__clperf_half(AS(float4, values)));
    else if (type != CLK_FLOAT) {
        if (!IS_INTEGER(type)) values = AS(uint4, convert_int4_sat_rte(AS(float4, values) * convert_float4(highest)));
        if (IS_INTEGER(type) && !HAS_SIGN(type)) values = min(values, highest);
        else values = AS(uint4, clamp(AS(int4, values), HAS_SIGN(type) ? ~top : 0, top));
    }
    values = (values & (uint4)UINT_MAX >> (32 - widths)) << starts;
    UNROLLED for (int i = 0; i < 4; i++) words |= starts[i] / 32 == (uint4)(0, 1, 2, 3) ? (uint4)values[i] : 0;

    global uchar *pixel = __clperf_pixel(image, at);
    if (size == 16) *(global uint4 *)pixel = words;
    else if (size == 8) *(global uint2 *)pixel = words.lo;
    else if (size == 4) *(global uint *)pixel = words.x;
    else if (size == 2) *(global ushort *)pixel = words.x;
    else *pixel = words.x;
}
#endif

// M(the ending of the function's name, the colour's type, the type whose bits a colour has above, ...)
#define COLOURS(M, ...) \
    M(f, float4, float4, __VA_ARGS__) M(i, int4, int4, __VA_ARGS__) M(ui, uint4, uint4, __VA_ARGS__) \
    IF_HALF(M(h, half4, float4, __VA_ARGS__))
// N is the width of the coordinates `at`, and `...` makes a place of them.
#define SAMPLED(ending, T, W, type, axes, N, ...) \
    BUILTIN T read_image##ending(type image, sampler_t sampler, int##N at) { \
        return convert_##T(AS(W, __clperf_image_fetch(DESCRIPTOR(image), AS(ulong, sampler), \
            (int3)(__VA_ARGS__), axes))); \
    } \
    BUILTIN T read_image##ending(type image, sampler_t sampler, float##N at) { \
        return convert_##T(AS(W, __clperf_image_sample(DESCRIPTOR(image), AS(ulong, sampler), \
            (float3)(__VA_ARGS__), axes))); \
    }
#define FETCHED(ending, T, W, type, axes, N, ...) \
    BUILTIN T read_image##ending(type image, int##N at) { \
        return convert_##T(AS(W, __clperf_image_fetch(DESCRIPTOR(image), 0, (int3)(__VA_ARGS__), axes))); \
    }
#define STORED(ending, T, W, type, axes, N, ...) \
    BUILTIN void write_image##ending(type image, int##N at, T colour) { \
        __clperf_image_store(DESCRIPTOR(image), (int3)(__VA_ARGS__), axes, AS(uint4, convert_##W(colour))); \
    }

#if __OPENCL_C_VERSION__ == 200 || defined(__opencl_c_read_write_images)
#define IF_READ_WRITE(...) __VA_ARGS__
#else
#define IF_READ_WRITE(...)
#endif
#define ASK(access, type, R, name, ...) \
    BUILTIN R get_image_##name(access type handle) { IMAGE image = DESCRIPTOR(handle); return __VA_ARGS__; }
#define QUERY(...) ASK(read_only, __VA_ARGS__) ASK(write_only, __VA_ARGS__) IF_READ_WRITE(ASK(read_write, __VA_ARGS__))
#define IMAGE_TYPE(type, ...) \
    COLOURS(SAMPLED, read_only type, __VA_ARGS__) COLOURS(FETCHED, read_only type, __VA_ARGS__) \
    COLOURS(STORED, write_only type, __VA_ARGS__) \
    IF_READ_WRITE(COLOURS(FETCHED, read_write type, __VA_ARGS__) COLOURS(STORED, read_write type, __VA_ARGS__)) \
    QUERY(type, int, width, image->width) \
    QUERY(type, int, channel_order, image->channel_order) \
    QUERY(type, int, channel_data_type, image->channel_type)
IMAGE_TYPE(image1d_t, 1, , at, 0, 0)
IMAGE_TYPE(image1d_buffer_t, 1, , at, 0, 0)
IMAGE_TYPE(image1d_array_t, 1, 2, at.x, 0, at.y)
IMAGE_TYPE(image2d_t, 2, 2, at, 0)
IMAGE_TYPE(image2d_array_t, 2, 4, at.xyz)
IMAGE_TYPE(image3d_t, 3, 4, at.xyz)

QUERY(image2d_t, int, height, image->height)
QUERY(image2d_array_t, int, height, image->height)
QUERY(image3d_t, int, height, image->height)
QUERY(image3d_t, int, depth, image->depth)
QUERY(image1d_array_t, size_t, array_size, image->array_size)
QUERY(image2d_array_t, size_t, array_size, image->array_size)
QUERY(image2d_t, int2, dim, (int2)(image->width, image->height))
QUERY(image2d_array_t, int2, dim, (int2)(image->width, image->height))
QUERY(image3d_t, int4, dim, (int4)(image->width, image->height, image->depth, 0))
