/* Square images of floats, with one work-item for each pixel. */
#define RADIUS 2

kernel void blur(global const float *in, global float *out, int side)
{
    int x = get_global_id(0), y = get_global_id(1);
    float sum = 0;
    for (int dx = -RADIUS; dx <= RADIUS; dx++)
        sum += in[y * side + clamp(x + dx, 0, side - 1)];
    out[y * side + x] = sum / (2 * RADIUS + 1);
}

kernel void invert(global const float *in, global float *out, int side)
{
    int pixel = get_global_id(1) * side + get_global_id(0);
    out[pixel] = 1 - in[pixel];
}
