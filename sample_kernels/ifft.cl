/* One radix-2 pass of Stockham's inverse FFT: joins transforms of length `span` in pairs.
 * Launch n / 2 work-items for span = 1, 2, 4, ... n / 2, swapping `in` and `out`. Halving in
 * each pass makes the factor 1 / n. */
kernel void ifft_pass(global const float2 *in, global float2 *out, int span)
{
    int i = get_global_id(0), k = i & (span - 1);
    float angle = M_PI_F * k / span, c = cos(angle), s = sin(angle);
    float2 even = in[i], odd = in[i + get_global_size(0)];
    odd = (float2)(odd.x * c - odd.y * s, odd.x * s + odd.y * c);
    out[2 * i - k] = 0.5f * (even + odd);
    out[2 * i - k + span] = 0.5f * (even - odd);
}
