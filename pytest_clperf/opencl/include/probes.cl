/* The plugin's own kernels. Saved runs hold the times of `chain` and `copy`: if either one's work
 * changes, rename its reference in probes.py. */

kernel void chain(global float *out, int steps)
{
    float x = get_global_id(0);
    for (int i = 0; i < steps; i++)
        x = x * 0.999f + 1.0f;
    out[get_global_id(0)] = x;
}

kernel void copy(global float4 *out, global const float4 *in)
{
    out[get_global_id(0)] = in[get_global_id(0)];
}

/* Reading is quicker than copying on some devices. The store never happens. */
kernel void scan(global uint4 *out, global const uint4 *in)
{
    size_t i = get_global_id(0), n = get_global_size(0);
    uint4 v = in[i] ^ in[i + n] ^ in[i + 2 * n] ^ in[i + 3 * n];
    if ((v.x ^ v.y ^ v.z ^ v.w) == 0x9e3779b9u)
        out[0] = v;
}

/* A fill may bypass the caches; a read and a write cannot. */
kernel void evict(global uint4 *junk)
{
    junk[get_global_id(0)] += 1;
}

/* Each work item mixes its share of the words with MurmurHash3's finalizer. That is a bijection, so
 * a change to any one word shows. */
kernel void digest(global uint4 *out, global const uint4 *in, uint words)
{
    uint4 x = 0;
    for (size_t i = get_global_id(0); i < words; i += get_global_size(0)) {
        x = (x ^ in[i]) + 0x9e3779b9u;
        x = (x ^ x >> 16) * 0x85ebca6bu;
        x = (x ^ x >> 13) * 0xc2b2ae35u;
        x ^= x >> 16;
    }
    out[get_global_id(0)] = x;
}

/* Eight independent chains of multiply-adds, WIDE lanes each, so that no unit waits. */
#define STEP(v) v = v * m + c;
#define ROUND STEP(a0) STEP(a1) STEP(a2) STEP(a3) STEP(a4) STEP(a5) STEP(a6) STEP(a7)
kernel void flops(global WIDE *out, float m, float c, int steps)
{
    WIDE a0 = out[get_global_id(0)], a1 = a0 + 1.0f, a2 = a0 + 2.0f, a3 = a0 + 3.0f;
    WIDE a4 = a0 + 4.0f, a5 = a0 + 5.0f, a6 = a0 + 6.0f, a7 = a0 + 7.0f;
    for (int i = 0; i < steps; i++) {
        ROUND ROUND ROUND ROUND
    }
    out[get_global_id(0)] = a0 + a1 + a2 + a3 + a4 + a5 + a6 + a7;
}
