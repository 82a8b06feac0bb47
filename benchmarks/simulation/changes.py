"""Edits as a project would make them, harmful and harmless. The model's error is taken from them."""

# ruff: noqa: E501 - lines of kernels
from cases import N, change, sides

SYNC = "barrier(CLK_LOCAL_MEM_FENCE);"
CHANGES = {}

# fmt: off
CHANGES["column sums by rows"] = change("uncoalesced", """
    float sum = 0;
    for (int j = 0; j < n >> 16; j++)
        sum += in[@j * items + i => i * (n >> 16) + j@] * in[j];
    out[i] = sum;""", 1 << 16, 128)
CHANGES["interleaved output"] = change("uncoalesced", """
    float x = in[i];
    for (int c = 0; c < 6; c++)
        out[@c * items + i => i * 6 + c@] = x * c;""", 1 << 21)
CHANGES["tall groups"] = change("uncoalesced", """
    int at = (get_global_id(1) + 1) * 4096 + i + 1;
    out[at] = in[at - 1] + in[at + 1] + in[at - 4096] + in[at + 4096];""", (2048, 2048), [(64, 4), (2, 128)])
CHANGES["shuffled lookup"] = change("uncoalesced", """
    uint at = @i => i * 2654435761u % n@;
    out[i] = in[at] * 3;""", 1 << 22)
CHANGES["wider records"] = change("uncoalesced, memory traffic", """
    global const Particle *p = (global const Particle *)in;
    out[i] = p[i].mass * p[i].speed;""", 1 << 20, top="typedef struct { float mass, speed; @=> float history[14];@ } Particle;")
CHANGES["tile read by columns"] = change("bank conflicts", f"""
    local float tile[32][32]; int y = get_local_id(1); float sum = 0;
    tile[y][l] = in[get_global_id(1) * 1024 + i]; {SYNC}
    for (int j = 0; j < 32; j++)
        sum += @tile[j][l] => tile[l][j]@ * tile[y][j];
    out[get_global_id(1) * 1024 + i] = sum;""", (1024, 1024), (32, 32))
CHANGES["counters side by side"] = change("bank conflicts", f"""
    local int counts[16 * 128];
    for (int b = 0; b < 16; b++) counts[@b * 128 + l => l * 16 + b@] = 0;
    for (int j = 0; j < 32; j++) {{
        int b = in[j * items + i] * 2;
        counts[@b * 128 + l => l * 16 + b@]++;
    }}
    {SYNC}
    out[i] = counts[l * 3];""", 1 << 17, 128)
CHANGES["roles by parity"] = change("divergence", """
    float x = in[i];
    if (@l / 32 => l@ % 2)
        for (int j = 0; j < n >> 18; j++) x = x * x * 0.25f + sqrt(x);
    else
        for (int j = 0; j < n >> 18; j++) x = 1 / (x + 2);
    out[i] = x;""", 1 << 20)
CHANGES["length from the data"] = change("divergence", """
    float x = in[i], u = in[@i / 32 => i@];
    int rounds = 2000 * u * u * u * u;
    for (int j = 0; j < rounds; j++) x = x * 0.5f + u;
    out[i] = x;""", 1 << 19)
CHANGES["one lane copies the halo"] = change("divergence, latency", f"""
    local float t[320];
    t[l] = in[i];
    @if (l < 64) t[256 + l] = in[i + 256]; => if (!l) for (int j = 0; j < n >> 18; j++) t[256 + j] = in[i + 256 + j];@
    {SYNC}
    out[i] = t[l] + t[l + 64];""", 1 << 22)
CHANGES["private histogram"] = change("spills", """
    float bins[8] = {0};
    for (int j = 0; j < 32; j++) {
        int b = in[j * items + i] * 8;
        @for (int c = 0; c < 8; c++) bins[c] += b == c; => bins[b] += 1;@
    }
    out[i] = bins[0] + 2 * bins[3] + 3 * bins[5] * bins[1] + bins[2] * bins[4] - bins[6] * bins[7];""", 1 << 18)
CHANGES["ring buffer"] = change("spills", """
    float last[16] = {0}, sum = 0;
    for (int j = 0; j < 64; j++) {
        float x = in[(j & 3) * items + i];
        sum += x * last[j % @16 => (n >> 20)@];
        last[j % @16 => (n >> 20)@] = sum;
    }
    out[i] = sum;""", 1 << 19)
CHANGES["M_PI"] = change("double precision", """
    float x = in[i], sum = 0;
    for (int j = 1; j <= 16; j++)
        sum += cos(x * j * @M_PI_F => M_PI@);
    out[i] = sum;""", 1 << 20)
CHANGES["double accumulator"] = change("double precision", """
    @float => double@ sum = 0; float x = in[i];
    for (int j = 0; j < 128; j++)
        sum += x = x * x - 1.3f;
    out[i] = sum;""", 1 << 20)
CHANGES["one counter for all"] = change("atomics", """
    int bin = in[i] * @65536 => 4@;
    atomic_add((global int *)out + bin, l);""", 1 << 20)
CHANGES["local maximum by atomics"] = change("atomics, bank conflicts", f"""
    local int best[256]; best[l] = 0; {SYNC}
    for (int j = 0; j < 16; j++)
        atomic_max(best + @l => (l & 1)@, (int)(in[j * items + i] * 1e6f));
    {SYNC}
    out[i] = best[l];""", 1 << 18)
CHANGES["groups of 8"] = change("partial warps, occupancy", """
    float x = in[i];
    for (int j = 0; j < 24; j++) x = exp(-x);
    out[i] = x;""", 1 << 20, [128, 8])
CHANGES["groups of 33"] = change("partial warps, occupancy", """
    float x = in[i];
    for (int j = 0; j < 96; j++) x = exp(-x);
    out[i] = x;""", 33 << 15, [64, 33])
CHANGES["prime size"] = change("partial warps, occupancy", """
    out[i] = sqrt(in[i]) + 1;""", [1 << 20, 1048573], None)
CHANGES["eight groups"] = change("occupancy", """
    for (int j = i; j < n / 16; j += items)
        out[j] = in[j] * in[j + 7];""", [1 << 18, 2048])
CHANGES["oversized scratch"] = change("occupancy", f"""
    local float t[@128 => 11000@];
    t[l] = in[i] + in[i + items]; {SYNC}
    out[i] = t[(l * 5 + n) % 128];""", 1 << 23, 128)
CHANGES["pow for a square"] = change("instructions", """
    float sum = 0, x = in[i];
    for (int j = 0; j < 8; j++)
        sum += @(x - j) * (x - j) => pow(x - j, 2.0f)@;
    out[i] = sum;""", 1 << 21)
CHANGES["size as an argument"] = change("instructions", """
    uint at = i, sum = 0;
    for (int j = 0; j < 32; j++)
        sum += at = (at * 5 + j) % @4096u => (uint)(n >> 12)@;
    out[i] = sum;""", 1 << 21)
CHANGES["no relaxed maths"] = change("instructions", """
    float x = in[i];
    for (int j = 0; j < 12; j++) x = log(x + 2) * cos(x);
    out[i] = x;""", 1 << 21, options=["-cl-fast-relaxed-math", ""])
CHANGES["second pass"] = change("memory traffic", """
    out[i] = in[i] @=> + in[i + n / 2] * out[i + n / 2]@;""", N // 2)
CHANGES["volatile total"] = change("memory traffic", """
    @float total = 0, *sum = &total; => volatile global float *sum = out + i;@
    for (int j = 0; j < 32; j++)
        *sum += in[(j & 1) * items + i] * j;
    out[i] = *sum;""", 1 << 20)
CHANGES["constant table by data"] = change("uncoalesced", """
    float sum = 0; int at = in[@i / 32 => i@] * 64;
    for (int j = 0; j < 16; j++)
        sum += table[at + j];
    out[i] = sum;""", 1 << 20, top=f"constant float table[80] = {{{', '.join(str(k * k % 17) for k in range(80))}}};")
CHANGES["wider window"] = change("memory traffic, instructions", """
    float most = 0;
    for (int j = 0; j < @17 => 25@; j++) most = fmax(most, in[i + j]);
    out[i] = most;""", 1 << 22)
CHANGES["barrier in the loop"] = change("barriers, instructions, memory traffic", f"""
    local float t[512]; float sum = 0; t[l] = in[i]; {SYNC}
    for (int j = 0; j < 64; j++) {{
        sum += t[l ^ j];
        @=> {SYNC} t[l] = sum; {SYNC}@
    }}
    out[i] = sum;""", 1 << 20, 512)
CHANGES["optimiser off"] = change("instructions, spills, memory traffic", """
    float x = in[i], w[4] = {1, 2, 3, 4};
    for (int j = 0; j < 64; j++) x = x * 0.1f + w[j % 4];
    out[i] = x;""", 1 << 20, options=["", "-cl-opt-disable"])
CHANGES["no unrolling"] = change("instructions", """
    float x = in[i];
    @=> _Pragma("unroll 1")@
    for (int j = 0; j < 128; j++) x = x * 0.7f + 0.2f;
    out[i] = x;""", 1 << 21)

CHANGES["helper function"] = change("", """
    float x = in[i];
    for (int j = 0; j < 32; j++) x = @x * x * (3 - 2 * x) => smooth(x)@;
    out[i] = x;""", 1 << 22, top="@=> float smooth(float x) { return x * x * (3 - 2 * x); }@")
CHANGES["mad"] = change("", """
    float x = in[i], y = 1;
    for (int j = 0; j < 256; j++) y = @y * x + 0.5f => mad(y, x, 0.5f)@;
    out[i] = y;""", 1 << 21)
CHANGES["while for for"] = change("", """
    float sum = 0;
    @for (int j = 0; j < n >> 19; j++) sum += in[j * items + i]; => global const float *p = in + i; int left = n >> 19; while (left--) { sum += *p; p += items; }@
    out[i] = sum;""", 1 << 19)
CHANGES["counting down"] = change("", """
    float sum = 0, x = in[i];
    for (@int j = 0; j < n >> 17; j++ => int j = (n >> 17) - 1; j >= 0; j--@) sum += x * in[j];
    out[i] = sum;""", 1 << 20)
CHANGES["select for if"] = change("", """
    float x = in[i];
    for (int j = 0; j < 64; j++) @{ if (x > 0.5f) x = 1.9f - 1.9f * x; else x = 1.9f * x; } => x = select(1.9f * x, 1.9f - 1.9f * x, x > 0.5f);@
    out[i] = x;""", 1 << 21)
CHANGES["clamp"] = change("", """
    int y = get_global_id(1); float sum = 0;
    for (int d = -2; d <= 2; d++) sum += in[y * 4096 + @min(max(i + d, 0), 4095) => clamp(i + d, 0, 4095)@];
    out[y * 4096 + i] = sum;""", (4096, 2048), (64, 4))
CHANGES["unsigned index"] = change("", """
    float sum = 0;
    for (@int => uint@ j = 0; j < n >> 20; j++) sum += in[j * 64 + i];
    out[i] = sum;""", 1 << 22)
CHANGES["long counter"] = change("", """
    float sum = 0;
    for (@int => size_t@ j = i; j < n; j += items) sum += in[j];
    out[i] = sum;""", 1 << 19)
CHANGES["groups of 512"] = change("", """
    float x = in[i];
    for (int j = 0; j < 16; j++) x = sin(x) + 1;
    out[i] = x;""", 1 << 21, [128, 512])
CHANGES["by vectors"] = change("", """
    @out[2 * i] = in[2 * i] + 1; out[2 * i + 1] = in[2 * i + 1] + 1; => vstore2(vload2(i, in) + 1, i, out);@""", N // 2)
CHANGES["rare special case"] = change("", """
    float x = in[i];
    @=> if (x > 0.99999f) x = pow(x, 2.4f);@
    out[i] = x * 3;""", N)
CHANGES["invariant in the loop"] = change("", """
    float x = in[i], sum = 0; @float scale = exp(x); =>@
    for (int j = 0; j < n >> 17; j++) sum = sum * 0.5f + @scale => exp(x)@ * j;
    out[i] = sum;""", 1 << 21)
CHANGES["padded tile"] = change("", f"""
    local float t[16][@16 => 17@]; int y = get_local_id(1), at = get_global_id(1) * 4096 + i;
    t[y][l] = in[at]; {SYNC}
    out[at] = t[15 - y][l] + t[y][15 - l];""", (4096, 4096), (16, 16))
CHANGES["one double at the end"] = change("", """
    out[i] = (in[i] + in[i ^ 32]) * @0.1f => 0.1@;""", N)
CHANGES["groups in reverse"] = change("", """
    int at = @i => (get_num_groups(0) - 1 - get_group_id(0)) * 256 + l@;
    out[at] = in[at] * in[at];""", N)
CHANGES["small struct"] = change("", """
    @float a = in[i], b = 1; => Pair p = {in[i], 1};@
    for (int j = 0; j < 100; j++) @{ float t = a * b + 1; b = a; a = t * 0.3f; } => p = next(p);@
    out[i] = @a => p.a@;""", 1 << 21, top="typedef struct { float a, b; } Pair; Pair next(Pair p) { Pair q = {(p.a * p.b + 1) * 0.3f, p.a}; return q; }")
CHANGES["shift for a division"] = change("", """
    int y = i @/ 2048 => >> 11@, x = i @% 2048 => & 2047@;
    out[y * 4096 + x] = in[y * 4096 + x] + in[y * 4096 + x + 1];""", N // 2)
CHANGES["unroll by four"] = change("", """
    float x = in[i];
    @=> _Pragma("unroll 4")@
    for (int j = 0; j < n >> 17; j++) x = sqrt(x + j);
    out[i] = x;""", 1 << 20)
CHANGES["two items each"] = change("", """
    @out[i] = tanh(in[i]); => out[i] = tanh(in[i]); out[i + items] = tanh(in[i + items]);@""", [N, N // 2])
CHANGES["table in constant memory"] = change("", """
    float x = in[i], y = 0; @const float c[6] = {1, 0.5f, 0.2f, 0.1f, 0.7f, 3}; =>@
    for (int r = 0; r < 16; r++) for (int j = 0; j < 6; j++) y = y * x + c[j];
    out[i] = y;""", 1 << 22, top="@=> constant float c[6] = {1, 0.5f, 0.2f, 0.1f, 0.7f, 3};@")
CHANGES["fmin for a test"] = change("", """
    float x = in[i], least = 9;
    for (int j = 0; j < n >> 17; j++) { x = x * x - 1.2f; least = @x < least ? x : least => fmin(x, least)@; }
    out[i] = least;""", 1 << 21)
CHANGES["min for a test"] = change("", """
    int x = i, most = 0;
    for (int j = 0; j < n >> 17; j++) { x = x * 75 + most; @if (x > most) most = x; => most = max(most, x);@ }
    out[i] = most;""", 1 << 21)
CHANGES["dot for a sum"] = change("", """
    float4 v = ((global const float4 *)in)[i]; float sum = 0;
    for (int j = 0; j < 64; j++) { v = v * 0.9f + sum; sum = @v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w => dot(v, v)@; }
    out[i] = sum;""", 1 << 20)
CHANGES["length for a root"] = change("", """
    float3 v = vload3(i, in); float sum = 0;
    for (int j = 0; j < 64; j++) { v += 0.1f; sum += @sqrt(dot(v, v)) => length(v)@; }
    out[i] = sum;""", 1 << 20)
CHANGES["mad24 index"] = change("", """
    int y = get_global_id(1); float sum = 0;
    for (int v = 0; v < n >> 21; v++) for (int u = 0; u < n >> 21; u++)
        sum += in[@(y + v) * (n >> 12) + i + u => mad24(y + v, n >> 12, i + u)@];
    out[y * 4096 + i] = sum;""", (1024, 1024), (32, 8))
CHANGES["wide indices"] = change("", """
    @int => size_t@ x = i, y = get_global_id(1), side = n >> 15; float sum = 0;
    for (@int => size_t@ j = 0; j < side; j++) sum += in[y * side + j] * in[j * side + x];
    out[y * side + x] = sum;""", (512, 512), (16, 16))
CHANGES["unsigned indices"] = change("", """
    @int => uint@ x = i, y = get_global_id(1), side = n >> 15; float sum = 0;
    for (@int => uint@ j = 0; j < side; j++) sum += in[y * side + j] * in[j * side + x];
    out[y * side + x] = sum;""", (512, 512), (16, 16))
CHANGES["rotate"] = change("", """
    uint a = i, b = n;
    for (int j = 0; j < 96; j++) { a += b; b = @(b << 13 | b >> 19) => rotate(b, 13u)@ ^ a; }
    out[i] = a;""", 1 << 21)
CHANGES["count as an argument"] = change("", """
    float x = in[i];
    for (int j = 0; j < @256 => n >> 16@; j++) x = x * x - 0.7f;
    out[i] = x;""", 1 << 21)
CHANGES["early return"] = change("", f"""
    local float t[256]; t[l] = in[i]; {SYNC}
    @if (i < n) {{ => if (i >= n) return; {{@
    float sum = 0;
    for (int j = 0; j < 256; j++) sum += t[j] * t[l];
    out[i] = sum; }}""", 1 << 20)
CHANGES["fused loops"] = change("", """
    float x = in[i], y = x + 1;
    for (int j = 0; j < n >> 17; j++) @x = x * x - 0.7f; for (int j = 0; j < n >> 17; j++) y = y * 0.3f + 1; => { x = x * x - 0.7f; y = y * 0.3f + 1; }@
    out[i] = x + y;""", 1 << 21)
CHANGES["fabs for a test"] = change("", """
    float x = in[i];
    for (int j = 0; j < 128; j++) x = @(x < 0 ? -x : x) => fabs(x)@ * 1.7f - 1;
    out[i] = x;""", 1 << 21)
CHANGES["halving by division"] = change("", f"""
    local float t[256]; t[l] = in[i]; {SYNC}
    for (int s = get_local_size(0) / 2; s > 0; @s >>= 1 => s /= 2@) {{ if (l < s) t[l] += t[l + s]; {SYNC} }}
    if (!l) out[get_group_id(0)] = t[0];""", 1 << 22)
CHANGES["square groups"] = change("", """
    int at = (get_global_id(1) + 1) * 4096 + i;
    out[at] = in[at] * 2 - in[at - 4096] - in[at + 4096];""", (4096, 4000), [(64, 4), (16, 16)])
CHANGES["shifted by one"] = change("", """
    out[i] = in[i @=> + 1@] * 2;""", N - 256)
CHANGES["mix"] = change("", """
    float x = in[i], y = 0.3f;
    for (int j = 0; j < 128; j++) y = @y + (0.9f - y) * x => mix(y, 0.9f, x)@;
    out[i] = y;""", 1 << 21)
CHANGES["convert for a cast"] = change("", """
    uchar4 p = ((global const uchar4 *)in)[i]; float4 sum = 0;
    for (uchar j = 0; j < 32; j++) { p += j; sum = sum * 0.5f + @(float4)(p.x, p.y, p.z, p.w) => convert_float4(p)@; }
    out[i] = sum.x + sum.y * sum.z - sum.w;""", 1 << 20)
CHANGES["copy by the group"] = change("", f"""
    local float t[1024]; global const float *from = in + get_group_id(0) * 1024;
    @for (int j = l; j < 1024; j += 256) t[j] = from[j]; {SYNC} => event_t e = async_work_group_copy(t, from, 1024, 0); wait_group_events(1, &e);@
    out[i] = t[l] + t[1023 - l] * t[l + 256];""", N // 4)
CHANGES["many live values"] = change("occupancy, spills", """
    float v[96], x = in[i], sum = 0;
    _Pragma("unroll") for (int j = 0; j < 96; j++) v[j] = x + j;
    for (int r = 0; r < n >> 21; r++) {
        _Pragma("unroll") for (int j = 0; j < 96; j++) v[j] = v[j] * x + v[(j + 1) % 96];
    }
    _Pragma("unroll") for (int j = 0; j < 96; j++) sum += v[j];
    out[i] = sum;""", 1 << 19, options=["", "-cl-nv-maxrregcount=48"])
CHANGES["bytes for words"] = change("occupancy, instructions, memory traffic", """
    @((global uint4 *)out)[i] = ~((global const uint4 *)in)[i]; => ((global uchar *)out)[i] = ~((global const uchar *)in)[i];@""", [N // 16, N])
CHANGES["search in global memory"] = change("uncoalesced, memory traffic, latency", f"""
    local float t[1024]; for (int j = l; j < 1024; j += 256) t[j] = in[j]; {SYNC}
    float x = in[i]; int at = 0;
    for (int step = 512; step; step /= 2)
        at += @t[at + step] => in[(at + step) * 32]@ < x ? step : 0;
    out[i] = at;""", 1 << 22)
CHANGES["division in the loop"] = change("instructions", """
    float x = in[i] + 1, sum = 0, inverse = 1 / x;
    for (int j = 0; j < 64; j++)
        sum = (sum + j) @* inverse => / x@;
    out[i] = sum;""", 1 << 21)
CHANGES["float sum by exchange"] = change("atomics", """
    global int *to = (global int *)out + (i >> 8);
    @atomic_add(to, (int)(in[i] * 100)); => int seen = *to, was; do seen = atomic_cmpxchg(to, was = seen, seen + 1 + (int)(in[i] * 100)); while (seen != was);@""", 1 << 16)
for side in (256, 1024, 2048):
    CHANGES[f"transposed read of {side}"] = change("uncoalesced", f"""
    int y = get_global_id(1);
    out[y * {side} + i] = in[@y * {side} + i => i * {side} + y@];""", (side, side), (256, 1))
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
