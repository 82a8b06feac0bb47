"""Edits that were written and labelled after the model was fixed, and before they were timed.

Nothing may be tuned with them. After a change to the model, move them to changes.py and write more.
"""

# ruff: noqa: E501 - lines of kernels
from cases import N, change, sides

SYNC = "barrier(CLK_LOCAL_MEM_FENCE);"
CHANGES = {}

# fmt: off
CHANGES["volume with depth innermost"] = change("uncoalesced", """
    int y = get_global_id(1); float most = 0;
    for (int z = 0; z < n >> 19; z++)
        most = fmax(most, in[@(z * 512 + y) * 512 + i => (y * 512 + i) * 32 + z@]);
    out[y * 512 + i] = most;""", (512, 512), (32, 8))
CHANGES["quarter turn"] = change("uncoalesced", """
    int y = get_global_id(1);
    float pixel = in[y * 3072 + i];
    out[@(3071 - y) * 3072 + 3071 - i => i * 3072 + 3071 - y@] = pixel;""", (3072, 3072), (64, 2))
CHANGES["bit-reversed output"] = change("uncoalesced", """
    uint to = i;
    @=> to = 0; for (int b = 0; b < 22; b++) to |= (i >> b & 1) << (21 - b);@
    out[to] = in[i] * 0.5f;""", 1 << 22)
CHANGES["neighbour list by particle"] = change("uncoalesced", """
    float x = in[i], force = 0;
    for (int j = 0; j < n >> 20; j++) {
        int other = i + (int)(8 * in[@(j + 1) * items + i => items + i * 16 + j@]);
        force += x - in[other];
    }
    out[i] = force;""", 1 << 19, 128)
CHANGES["a stack for each item"] = change("bank conflicts", """
    local float stack[64 * 16]; float x = in[i];
    for (int d = 0; d < 16; d++) stack[@d * 64 + l => l * 16 + d@] = x + d;
    for (int r = 0; r < n >> 18; r++) {
        int top = (r * 7 + n) & 15;
        x = x * 0.5f + stack[@top * 64 + l => l * 16 + top@];
    }
    out[i] = x;""", 1 << 20, 64)
CHANGES["pitch of 64 for 65"] = change("bank conflicts", f"""
    local float rows[64][@65 => 64@];
    for (int r = 0; r < 64; r++) rows[r][l] = in[get_group_id(0) * 4096 + r * 64 + l];
    {SYNC}
    float run = 0;
    for (int c = 0; c < 64; c++) run = run * 0.9f + rows[l][c];
    out[i] = run;""", 1 << 16, 64)
CHANGES["unsorted materials"] = change("divergence", """
    float x = in[i]; int material = 3 * in[items + @get_group_id(0) => i@];
    if (material == 0) for (int j = 0; j < n >> 20; j++) x = exp(-x);
    else if (material == 1) for (int j = 0; j < n >> 20; j++) x = sin(x + 1);
    else for (int j = 0; j < n >> 20; j++) x = log(x + 2);
    out[i] = x;""", 1 << 21)
CHANGES["first item normalises"] = change("divergence", f"""
    local float w[128]; w[l] = in[i]; {SYNC}
    @w[l] = exp(w[l]) / (1 + w[l]); => if (l == 0) for (int j = 0; j < get_local_size(0); j++) w[j] = exp(w[j]) / (1 + w[j]);@
    {SYNC}
    out[i] = w[127 - l];""", 1 << 21, 128)
CHANGES["insertion sort for a network"] = change("spills, divergence", """
    float v[9];
    for (int j = 0; j < 9; j++) v[j] = in[i + j * 64];
    @_Pragma("unroll") for (int a = 0; a < 9; a++) { _Pragma("unroll") for (int b = a % 2; b < 8; b += 2) { float t = fmin(v[b], v[b + 1]); v[b + 1] = fmax(v[b], v[b + 1]); v[b] = t; } } => for (int a = 1; a < 9; a++) { float t = v[a]; int b = a; for (; b > 0 && v[b - 1] > t; b--) v[b] = v[b - 1]; v[b] = t; }@
    out[i] = v[4];""", 1 << 21)
CHANGES["double time step"] = change("double precision", """
    float x = in[i], v = 0;
    const @float => double@ dt = 1.0f / (n >> 14);
    for (int s = 0; s < n >> 18; s++) {
        v -= x * dt; x += v * dt;
    }
    out[i] = x;""", 1 << 20)
CHANGES["append without a local count"] = change("atomics", f"""
    local int found; if (!l) found = 0; {SYNC}
    int hits = 0;
    for (int j = 0; j < 8; j++)
        if (in[j * items + i] > 0.5f) @hits++; => atomic_add((global int *)out + (i + j) % 3, 1);@
    @atomic_add(&found, hits); {SYNC} if (!l) atomic_add((global int *)out, found); =>@""", 1 << 19)
CHANGES["groups of 4 by 2"] = change("partial warps, occupancy", """
    int at = get_global_id(1) * 2048 + i; float c = in[at];
    out[at] = c > 0.04f ? pow((c + 0.055f) / 1.055f, 2.4f) : c / 12.92f;""", (2048, 1024), [(16, 16), (4, 2)])
CHANGES["a group for each core"] = change("occupancy", """
    float sum = 0;
    for (int j = i; j < n / 4; j += items)
        sum += in[j] * in[j + n / 4];
    out[i] = sum;""", [1 << 17, 16 * 256])
CHANGES["atan2 for a ratio"] = change("instructions", """
    int at = (get_global_id(1) + 1) * 4096 + i + 1;
    float dx = in[at + 1] - in[at - 1], dy = in[at + 4096] - in[at - 4096], score = 0;
    for (int b = 1; b <= 8; b++)
        score += @fabs(dy - b * dx) => fabs(atan2(dy, b * dx))@;
    out[at] = score;""", (2048, 1024), (32, 8))
CHANGES["debug copies left in"] = change("memory traffic", """
    float a = in[i], b = a * a + 1;
    @=> out[i + items] = a; out[i + 2 * items] = b; out[i + 3 * items] = a - b;@
    out[i] = b / 2;""", N // 4, 512)

CHANGES["named constants"] = change("", """
    float x = in[i];
    for (int j = 0; j < @48 => ROUNDS@; j++) x = @3.7f => GROWTH@ * x * (1 - x);
    out[i] = x;""", 1 << 22, top="@=> enum { ROUNDS = 48 }; constant float GROWTH = 3.7f;@")
CHANGES["row pointers"] = change("", """
    int y = get_global_id(1) + 1;
    @out[y * 4096 + i] = in[(y - 1) * 4096 + i] + 2 * in[y * 4096 + i] + in[(y + 1) * 4096 + i]; => global const float *row = in + y * 4096; out[y * 4096 + i] = row[i - 4096] + 2 * row[i] + row[i + 4096];@""", (4096, 3072), (128, 2))
CHANGES["guard against NaN"] = change("", """
    float r = sqrt(in[i]) - in[i + items];
    @=> if (isnan(r)) r = 0;@
    out[i] = r;""", N // 2)
CHANGES["do for for"] = change("", """
    uint h = i;
    @for (int j = 0; j < n >> 18; j++) { h ^= h >> 15; h *= 0x2c1b3c6du; } => int left = n >> 18; do { h ^= h >> 15; h *= 0x2c1b3c6du; } while (--left);@
    out[i] = h;""", 1 << 21)
CHANGES["tiles of 32 by 8"] = change("", """
    int at = get_global_id(1) * 2048 + i; float2 z = 0, c = (float2)(in[at], 0.1f) * 0.2f;
    for (int j = 0; j < 64; j++) z = (float2)(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c;
    out[at] = z.x + z.y;""", (2048, 1024), [(16, 16), (32, 8)])
# fmt: on
CASES = sides(CHANGES)
