/* One Jacobi step: the mean of four neighbours. `in` has a border of one cell, `out` has none. */
kernel void stencil(global const float *in, global float *out)
{
    int x = get_global_id(0), y = get_global_id(1), n = get_global_size(0), pitch = n + 2;
    global const float *centre = in + (y + 1) * pitch + x + 1;
    out[y * n + x] = 0.25f * (centre[-1] + centre[1] + centre[-pitch] + centre[pitch]);
}
