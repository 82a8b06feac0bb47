"""Edits that were written and labelled without sight of the model, and before they were timed.

A comment names the public commit or pull request that has this kind of edit. The kernels are
ours. Nothing may be tuned with them. After a change to the model, move them to changes.py and
write more.
"""

# ruff: noqa: E501 - lines of kernels
from cases import N, change, sides

CRC_TABLE = ", ".join(f"{byte * 0x9E3779B97F4A7C15 % 2**64}ul" for byte in range(256))
TREE_SUM = """
    for (int half_size = get_local_size(0) / 2; half_size; half_size /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (l < half_size) part[l] += part[l + half_size];
    }
    if (l == 0) out[get_group_id(0)] = part[0];"""
CHANGES = {}

# fmt: off
# Expected to be slower.

# OpenMM ef3459cdc, reversed.
CHANGES["a phase for each axis"] = change("instructions", """
    float3 wave = (float3)(i & 63, i >> 6 & 63, i >> 12) * 0.1f;
    float2 factor = 0;
    for (int a = 0; a < n >> 18; a++) {
        float4 atom = ((global const float4 *)in)[a];
        float2 turn = @unit(dot(wave, atom.xyz)) => times(times(unit(wave.x * atom.x), unit(wave.y * atom.y)), unit(wave.z * atom.z))@;
        factor += atom.w * turn;
    }
    vstore2(factor, i, out);""", 1 << 18, 128, top="""
float2 unit(float phase) { return (float2)(native_cos(phase), native_sin(phase)); }
float2 times(float2 a, float2 b) { return (float2)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }""")
# OpenMM 403b25959, in single precision.
CHANGES["exact erfc"] = change("instructions", """
    global const float4 *atoms = (global const float4 *)in;
    float4 me = atoms[i]; float3 force = 0;
    for (int j = 0; j < n >> 18; j++) {
        float4 other = atoms[items + get_group_id(0) * 64 + j];
        float3 d = other.xyz - me.xyz;
        float r2 = dot(d, d) + 0.01f, inverse = rsqrt(r2), x = 2 * r2 * inverse, bell = exp(-x * x);
        float screened = @fitted_tail(x) * bell => erfc(x)@;
        force += d * (me.w * other.w * (screened + 1.128f * x * bell) * inverse * inverse * inverse);
    }
    vstore3(force, i, out);""", 1 << 18, 128, top="""
float fitted_tail(float x) { float t = native_recip(1 + 0.47f * x); return t * (0.348f + t * (0.748f * t - 0.096f)); }""")
# OpenMM bb7cba088, reversed.
CHANGES["energy that nobody asked for"] = change("double precision, instructions", """
    local float4 tile[128];
    float4 me = ((global const float4 *)in)[i];
    tile[l] = ((global const float4 *)in)[items + i];
    barrier(CLK_LOCAL_MEM_FENCE);
    float3 force = 0; double energy = 0;
    for (int j = 0; j < n >> 17; j++) {
        float3 d = tile[j].xyz - me.xyz;
        float inverse = native_rsqrt(dot(d, d) + 0.01f), pair = me.w * tile[j].w * inverse;
        force += d * (pair * inverse * inverse);
        @=> energy += pair;@
    }
    vstore4((float4)(force, (float)energy), i, out);""", 1 << 19, 128)
# OpenMM 2975f44be, reversed.
CHANGES["energy summed by one group"] = change("occupancy", """
    local float part[256]; float sum = 0;
    for (int j = i; j < n / 16; j += items)
        sum += in[j];
    part[l] = sum;""" + TREE_SUM, [16 * 256, 256])
# OpenMM b0c2c4d84, reversed.
CHANGES["zero charges spread too"] = change("atomics", """
    float4 atom = ((global const float4 *)in)[i / 4];
    float charge = atom.w < 0.4f ? 0 : atom.w;
    int3 cell = convert_int3(atom.xyz * 124);
    for (int x = 0; x < 4; x++)
        for (int y = 0; y < 4; y++) {
            int share = 64 * charge * (2 - fabs(x - 1.5f)) * (2 - fabs(y - 1.5f));
            global uint *spot = (global uint *)out + ((cell.x + x) * 128 + cell.y + y) * 128 + cell.z + i % 4;
            @if (share) atomic_add(spot, share); => atomic_add(spot, share);@
        }""", 1 << 19, 128)
# ArrayFire dd97ce5e0, reversed.
CHANGES["descriptors along the first axis"] = change("uncoalesced, bank conflicts", """
    local float squares[8][33];
    int lane = get_local_id(@0 => 1@), row = get_local_id(@1 => 0@);
    int first = (get_group_id(0) * 8 + row) * 128;
    float sum = 0, norm = 1e-6f;
    for (int j = lane; j < 128; j += 32) sum += in[first + j] * in[first + j];
    squares[row][lane] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int j = 0; j < 32; j++) norm += squares[row][j];
    for (int j = lane; j < 128; j += 32) out[first + j] = fmin(in[first + j] * rsqrt(norm), 0.2f);""", [(32 << 13, 8), (8 << 13, 32)], [(32, 8), (8, 32)])
# FluidX3D 245303e, reversed.
CHANGES["a second ray backwards"] = change("instructions", """
    float3 from = (float3)((i & 511) / 512.0f, (i >> 9) / 512.0f, 0.5f), ray = vload3(1000, in);
    int ahead = 0, behind = 0;
    for (int t = 0; t < n >> 18; t++) {
        float3 corner = vload3(3 * t, in), a = vload3(3 * t + 1, in) - corner, b = vload3(3 * t + 2, in) - corner;
        float reach = hit(from - corner, ray, a, b);
        ahead += reach > 0;
        behind += @reach < 0 => hit(from - corner, -ray, a, b) > 0@;
    }
    out[i] = ahead & behind & 1;""", 1 << 18, 64, top="""
float hit(float3 offset, float3 ray, float3 a, float3 b) {
    float3 normal = cross(a, b), moment = cross(offset, ray);
    float scale = -1 / dot(ray, normal), u = dot(b, moment) * scale, v = -dot(a, moment) * scale;
    return u >= 0 && v >= 0 && u + v < 1 ? dot(offset, normal) * scale : 0;
}""")
# FluidX3D 0672c62, reversed.
CHANGES["cube corners without a cache"] = change("memory traffic, uncoalesced", """
    int y = get_global_id(1), z = get_global_id(2), ly = get_local_id(1), lz = get_local_id(2), shape = 0;
    @local float block[9][9][5];
    int origin = ((z - lz) * 200 + y - ly) * 200 + i - l;
    for (int j = (lz * 8 + ly) * 4 + l; j < 405; j += 256) block[j / 45][j / 5 % 9][j % 5] = in[origin + (j / 45 * 200 + j / 5 % 9) * 200 + j % 5];
    barrier(CLK_LOCAL_MEM_FENCE); =>@
    for (int c = 0; c < 8; c++) {
        int dx = c & 1, dy = c >> 1 & 1, dz = c >> 2;
        shape |= (@block[lz + dz][ly + dy][l + dx] => in[((z + dz) * 200 + y + dy) * 200 + i + dx]@ > 0.9f) << c;
    }
    if (popcount(shape) > 3) out[(z * 200 + y) * 200 + i] = shape;""", (192, 192, 192), (4, 8, 8))
# FluidX3D cc7acad, reversed, with an integer sum for the hardware's float one.
CHANGES["forces by compare and swap"] = change("atomics", """
    float place = (i + 64 * in[i]) / 2, push = in[items + i] - 0.5f;
    int cell = place;
    for (int side = 0; side < 2; side++) {
        volatile global uint *spot = (volatile global uint *)out + cell + side;
        float share = push * (1 - fabs(place - cell - side));
        @atomic_add(spot, (int)(share * 65536)); => uint seen = *spot, was;
        do { was = seen; seen = atomic_cmpxchg(spot, was, as_uint(as_float(was) + share)); } while (seen != was);@
    }""", 1 << 21)
# ArrayFire 79ed86528, reversed.
CHANGES["bilateral divides at each tap"] = change("instructions", """
    int at = (get_global_id(1) + 3) * 1056 + i + 3;
    float centre = in[at], spread = -0.1f - in[0], sum = 0, weights = 0;
    for (int y = -3; y <= 3; y++)
        for (int x = -3; x <= 3; x++) {
            float pixel = in[at + y * 1056 + x], gap = pixel - centre;
            float weight = native_exp(@gap * gap * (1 / spread) => gap * gap / spread@) * (1 - (x * x + y * y) / 20.0f);
            sum += weight * pixel; weights += weight;
        }
    out[at] = sum / weights;""", (1024, 1024), (16, 16))
# ArrayFire 134381481, reversed.
CHANGES["filter width at run time"] = change("instructions", """
    local float tile[20 * 36];
    int ly = get_local_id(1), width = @5 => (n >> 22) + 1@;
    global const float *corner = in + 2080 * (1 + get_group_id(1) * 16) + get_group_id(0) * 16;
    for (int y = ly; y < 15 + width; y += 16)
        for (int x = l; x < 15 + width; x += 16) tile[y * 36 + x] = corner[y * 2080 + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    float sum = 0;
    for (int y = 0; y < width; y++)
        for (int x = 0; x < width; x++) sum += tile[(ly + y) * 36 + l + x] * in[y * width + x];
    out[get_global_id(1) * 2048 + i] = sum;""", (2048, 2048), (16, 16))
# Cumo pull request 348, reversed.
CHANGES["index split in 64 bits"] = change("instructions", """
    @uint => ulong@ rest = i, from = 0, bias = 0, shape[4] = {(n >> 18) - 4, (n >> 16) - 6, (n >> 20) - 4, n >> 19}, step = 1;
    for (int axis = 0; axis < 4; axis++) {
        from += rest % shape[axis] * step;
        if (axis == 2) bias = rest % shape[axis];
        rest /= shape[axis];
        step *= shape[axis] + 4;
    }
    out[i] = in[from] + in[bias];""", 1 << 22)
# llama.cpp pull request 4809, reversed.
CHANGES["each value unpacked twice"] = change("instructions, memory traffic", """
    int pair = i % (n / 4), block = pair / 16, place = pair % 16;
    global const uchar *bytes = (global const uchar *)in + block * 20;
    float scale = in[block * 5];
    int packed = bytes[4 + place];
    out[block * 32 + place] = scale * ((packed & 15) - 8);
    out[block * 32 + place + 16] = scale * ((packed >> 4) - 8);""", [N // 4, N // 2])
# llama.cpp pull request 2809, reversed.
CHANGES["a run of nibbles for each item"] = change("uncoalesced", """
    global const uchar *bytes = (global const uchar *)(in + n / 2);
    int first = get_group_id(0) * 512;
    for (int j = 0; j < 4; j++) {
        int at = first + @j * 128 + l => l * 4 + j@;
        int nibble = bytes[at / 2] >> at % 2 * 4 & 15;
        out[at] = in[at / 32] * (nibble - 8);
    }""", N // 4, 128)
# darktable pull request 17374, reversed.
CHANGES["exact cube roots"] = change("instructions", """
    int y = get_global_id(1) + 1, at = y * 2080 + i + 1;
    float cross_sum = 0, corner_sum = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++) {
            float pixel = in[at + dy * 2080 + dx];
            if ((dx + dy) & 1) cross_sum += pixel; else corner_sum += pixel;
        }
    float root = @native_powr(cross_sum / 4, 0.3333f) + native_powr(corner_sum / 5, 0.3333f) => powr(cross_sum / 4, 0.3333f) + powr(corner_sum / 5, 0.3333f)@;
    out[at] = root * root * root / 8;""", (2048, 3072), (32, 8))
# sasmodels 4962519c, reversed.
CHANGES["pow in place of a square"] = change("instructions", """
    float q = 0.01f + in[i], total = 0;
    for (int j = 0; j < n >> 19; j++) {
        float c = in[items + j], radius = sqrt(400 * c * c + 100 * (1 - c * c));
        float x = q * radius, cosine, sine = sincos(x, &cosine);
        float amplitude = 3 * (sine - x * cosine) / (x * x * x);
        total += in[items + 32 + j] * @amplitude * amplitude => pow(amplitude, 2)@;
    }
    out[i] = total;""", 1 << 19, 64)
# sasmodels 6f676fb9, reversed, with a table for its precomputed sines.
CHANGES["angles in the inner loop"] = change("instructions", """
    float q = 1 + in[i], total = 0;
    @local float2 turns[16];
    if (l < 16) turns[l] = (float2)(sin(in[items + l] + 0.1f), cos(in[items + l] + 0.1f));
    barrier(CLK_LOCAL_MEM_FENCE); =>@
    for (int t = 0; t < n >> 21; t++) {
        float across = q * sin(0.1f + 0.18f * t);
        for (int p = 0; p < n >> 20; p++) {
            float2 side = across * @turns[p] => (float2)(sin(in[items + p] + 0.1f), cos(in[items + p] + 0.1f))@;
            float amplitude = sin(3 * side.x) * sin(5 * side.y) / (15 * side.x * side.y);
            total += amplitude * amplitude;
        }
    }
    out[i] = total;""", 1 << 17, 64)
# hashcat d85ca3a75, reversed.
CHANGES["checksum table left constant"] = change("uncoalesced, bank conflicts", """
    @local ulong copy[256]; copy[l] = TABLE[l];
    barrier(CLK_LOCAL_MEM_FENCE); =>@
    ulong crc = 0;
    for (int w = 0; w < n >> 22; w++) {
        uint word = as_uint(in[w * items + i]);
        for (int b = 0; b < 4; b++, word >>= 8)
            crc = crc >> 8 ^ @copy => TABLE@[(crc ^ word) & 255];
    }
    ((global ulong *)out)[i] = crc;""", 1 << 20, top=f"constant ulong TABLE[256] = {{{CRC_TABLE}}};")
# hashcat 6991c3bb6, reversed.
CHANGES["cipher states end to end"] = change("bank conflicts", """
    local uchar state[64 * 256];
    uint key = as_uint(in[i]), j = 0, digest = 0;
    for (int a = 0; a < 256; a++) state[AT(a)] = a;
    for (int a = 0; a < n >> 16; a++) {
        uchar held = state[AT(a)];
        j = (j + held + (key >> a % 4 * 8)) & 255;
        state[AT(a)] = state[AT(j)]; state[AT(j)] = held;
    }
    for (int a = 0; a < 4; a++) digest = digest << 8 | state[AT(a)];
    ((global uint *)out)[i] = digest;""", 1 << 17, 64, top="#define AT(a) (@(a) / 4 * 256 + l * 4 + (a) % 4 => l * 256 + (a)@)")
# CLBlast a4599201, reversed.
CHANGES["product tiles without padding"] = change("bank conflicts", """
    local float a[16][@17 => 16@], b[16][@17 => 16@];
    int ly = get_local_id(1), row = get_global_id(1), column = get_group_id(0) * 16 + ly;
    float sum = 0;
    for (int first = 0; first < n >> 15; first += 16) {
        a[l][ly] = in[row * 512 + first + l]; b[l][ly] = in[n / 2 + column * 512 + first + l];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int j = 0; j < 16; j++) sum += a[j][ly] * b[j][l];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[row * 1024 + i] = sum;""", (1024, 1024), (16, 16))
# CLBlast 75fe8235, reversed.
CHANGES["rows read without a tile"] = change("uncoalesced", """
    @local float tile[64][17]; =>@
    float sum = 0;
    for (int first = 0; first < n >> 17; first += 16) {
        @for (int r = l / 16; r < 64; r += 4) tile[r][l % 16] = in[(i - l + r + 1) * 128 + first + l % 16];
        barrier(CLK_LOCAL_MEM_FENCE); =>@
        for (int j = 0; j < 16; j++) sum += @tile[l][j] => in[(i + 1) * 128 + first + j]@ * in[first + j];
        @barrier(CLK_LOCAL_MEM_FENCE); =>@
    }
    out[i] = sum;""", 1 << 16, 64)
# ArrayFire 5360328ea, reversed.
CHANGES["axis chosen at run time"] = change("spills, instructions", """
    int axis = @0 => n & 3@, from = 0;
    int place[4] = {i & 255, i >> 8 & 63, i >> 14 & 15, i >> 18}, steps[4] = {1, n >> 16, n >> 10, n >> 6};
    float wanted = in[n / 2 + (i & 255)] * 254;
    place[axis] = wanted;
    for (int d = 0; d < 4; d++) from += place[d] * steps[d];
    out[i] = mix(in[from], in[from + steps[axis]], wanted - floor(wanted));""", 1 << 23)
# ArrayFire e9a093bd6: the number of values that an item sums before the tree, lowered.
CHANGES["fewer values before the tree"] = change("barriers, instructions, memory traffic, divergence", """
    local float part[256]; float sum = 0;
    int repeat = n / items, first = get_group_id(0) * 256 * repeat;
    for (int j = first + l; j < first + 256 * repeat; j += 256)
        sum += fabs(in[j]);
    part[l] = sum;""" + TREE_SUM, [N // 32, N // 4])
# Invented.
CHANGES["ray starts jittered by pixel"] = change("divergence", """
    float depth = 0.8f * in[@get_group_id(0) => i@], light = 0, through = 1;
    float u = (i & 1023) / 1024.0f, v = (i >> 10) / 1024.0f;
    for (int step = 0; step < 128 && depth < 1; step++) {
        float fog = 0.02f * native_exp(-4 * (u * u + v * v + depth * depth));
        light += through * fog * (1 + native_sin(20 * depth + u));
        through *= 1 - fog;
        depth += 1.0f / 128;
    }
    out[i] = light;""", 1 << 20)

# Expected to be harmless.

# FluidX3D cfacd61.
CHANGES["flag tested once"] = change("", """
    local float part[256];
    global const uchar *flags = (global const uchar *)in;
    @float x = i < n && flags[i] > 127 ? i % 200 : 0, count = i < n && flags[i] > 127; => int inside = i < n && flags[i] > 127;
    float x = inside ? i % 200 : 0, count = inside;@
    part[l] = x + 0.001f * count;""" + TREE_SUM, 1 << 22)
# FluidX3D 98fe2d8.
CHANGES["directions as bytes"] = change("", """
    const @uint => uchar@ leaving[12] = {1, 5, 7, 9, 2, 6, 8, 10, 3, 5, 8, 11};
    int face = (n >> 24) + get_group_id(0) % 2;
    for (int j = 0; j < 4; j++) {
        uint direction = leaving[face * 4 + j];
        out[j * items + i] = in[direction * items + i];
    }""", 1 << 20, 64)
# FluidX3D b4481ae.
CHANGES["line without its unroll hint"] = change("", """
    float4 ends = vload4(i, in);
    int x = ends.x * 2000, y = ends.y * 2000, run = 8 + ends.z * 8, rise = ends.w * run, error = run / 2;
    @_Pragma("unroll 1") =>@
    for (int left = run; left; left--) {
        atomic_max((global int *)out + y * 2048 + x, i);
        x++; error -= rise;
        if (error < 0) { y++; error += run; }
    }""", 1 << 18, 64)
# FluidX3D ea520f6.
CHANGES["signed colours"] = change("", """
    global const colour *sky = (global const colour *)in;
    int y = get_global_id(1); float u = i * 0.7f, v = y * 0.7f;
    int at = (int)v * 2048 + (int)u; colour blend = 0;
    for (int shift = 0; shift < 24; shift += 8) {
        float upper = mix((float)(sky[at] >> shift & 255), (float)(sky[at + 1] >> shift & 255), u - floor(u));
        float lower = mix((float)(sky[at + 2048] >> shift & 255), (float)(sky[at + 2049] >> shift & 255), u - floor(u));
        blend |= (colour)mix(upper, lower, v - floor(v)) << shift;
    }
    ((global colour *)out)[y * 2048 + i] = blend;""", (2048, 2048), (64, 1), top="typedef @uint => int@ colour;")
# CLBlast 0157d6d4.
CHANGES["mad in an outer product"] = change("", """
    global const float4 *a = (global const float4 *)in, *b = a + n / 8;
    int y = get_global_id(1); float4 sums[4] = {0};
    for (int j = 0; j < n >> 16; j++) {
        float4 across = a[j * 512 + i], down = b[j * 512 + y];
        float factors[4] = {down.x, down.y, down.z, down.w};
        for (int r = 0; r < 4; r++) sums[r] = @sums[r] + across * factors[r] => mad(across, (float4)factors[r], sums[r])@;
    }
    for (int r = 0; r < 4; r++) ((global float4 *)out)[(y * 4 + r) * 512 + i] = sums[r];""", (512, 512), (16, 8))
# CLBlast 6925003e.
CHANGES["fence before the results"] = change("", """
    int y = get_global_id(1) * 2; float2 sums = 0;
    for (int j = 0; j < n >> 17; j++) {
        float across = in[j * 1024 + i];
        sums += across * ((global const float2 *)in)[n / 4 + j * 512 + y / 2];
    }
    @=> barrier(CLK_GLOBAL_MEM_FENCE);@
    out[y * 1024 + i] = sums.x; out[(y + 1) * 1024 + i] = sums.y;""", (1024, 512), (32, 4))
# CLBlast b4685366.
CHANGES["first of equal maxima"] = change("", """
    local float best[128]; local int where[128];
    float most = 0; int found = 0;
    for (int j = i; j < n; j += items)
        if (fabs(in[j]) @>= => >@ most) { most = fabs(in[j]); found = j; }
    best[l] = most; where[l] = found;
    for (int gap = 64; gap; gap /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (l < gap && best[l + gap] @>= => >@ best[l]) { best[l] = best[l + gap]; where[l] = where[l + gap]; }
    }
    if (l == 0) out[get_group_id(0)] = where[0];""", 1 << 18, 128)
# CLBlast 6194d43e.
CHANGES["patches from a flat range"] = change("", """
    int side = n >> 16;
    int y = @get_global_id(1) => (int)get_global_id(1) % side@, channel = @get_global_id(2) => (int)get_global_id(1) / side@;
    for (int tap = 0; tap < 9; tap++) {
        int u = i + tap % 3 - 1, v = y + tap / 3 - 1;
        float pixel = u >= 0 && u < side && v >= 0 && v < side ? in[(channel * side + v) * side + u] : 0;
        out[((channel * 9 + tap) * side + y) * side + i] = pixel;
    }""", [(256, 256, 24), (256, 256 * 24)], [(32, 8, 1), (32, 8)])
# hashcat ea6173b30.
CHANGES["bitselect in hash rounds"] = change("", """
    uint a = as_uint(in[i]), b = i, c = 0x7380166f, d = 0x4914b2b9;
    for (int r = 0; r < n >> 18; r++) {
        uint majority = @(a & b) | (c & (a | b)) => bitselect(a, b, a ^ c)@;
        uint choice = @(b & c) | (~b & d) => bitselect(d, c, b)@;
        uint next = rotate(a + majority, 7u) + (choice ^ rotate(d, 12u)) + r;
        d = c; c = rotate(b, 9u); b = a; a = next;
    }
    ((global uint *)out)[i] = a ^ b ^ c ^ d;""", 1 << 21)
# OpenMM 6d7f02734.
CHANGES["corrected reciprocal"] = change("", """
    float step = 0.001f + in[0], rate = 1 / step;
    @=> float lost = (1 - rate * step) / step;@
    float4 position = ((global const float4 *)in)[i], moved = ((global const float4 *)in)[items + i];
    if (position.w > 0.01f) {
        ((global float4 *)out)[i] = position + moved;
        ((global float4 *)out)[items + i] = @moved * rate => moved * rate + moved * lost@;
    }""", N // 8, 128)
# OpenMM 803fe4338.
CHANGES["zero mirrors to zero"] = change("", """
    int x = i / (160 * 160), y = i / 160 % 160, z = i % 160;
    int mx = x == 0 ? @x => 0@ : 160 - x, my = y == 0 ? @y => 0@ : 160 - y, mz = z == 0 ? @z => 0@ : 160 - z;
    global const float2 *spectrum = (global const float2 *)in;
    float2 here = spectrum[i], there = spectrum[(mx * 160 + my) * 160 + mz] * (float2)(1, -1);
    float2 odd = (here - there).yx * native_cos(z * 0.0196f);
    ((global float2 *)out)[i] = (here + there + odd) / 2;""", 160**3, 128)
# OpenMM 4c0621eda.
CHANGES["buckets cleared on the way"] = change("", """
    local float part[256]; float spread = 0;
    for (int j = i; j < n; j += items)
        spread += (in[j] - 0.5f) * (in[j] - 0.5f);
    @=> for (int bucket = i; bucket < n >> 8; bucket += items) out[n / 2 + bucket] = 0;@
    part[l] = spread;""" + TREE_SUM, 1 << 18)
# ArrayFire 1fd4511b5, reversed.
CHANGES["a barrier too many"] = change("", """
    local float h[9], part[256]; float inliers = 0;
    if (l < 9) h[l] = in[n / 2 + get_group_id(0) * 9 + l];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int j = l; j < n >> 12; j += 256) {
        float4 match = ((global const float4 *)in)[j];
        float2 image_point = (float2)(h[0] * match.x + h[1] * match.y + h[2], h[3] * match.x + h[4] * match.y + h[5]);
        inliers += fast_distance(image_point / (h[6] * match.x + h[7] * match.y + h[8]), match.zw) < 0.1f;
    }
    @=> barrier(CLK_LOCAL_MEM_FENCE);@
    part[l] = inliers;""" + TREE_SUM, 1 << 20)
# Quadrants pull request 776.
CHANGES["wide offsets in a stream"] = change("", """
    @int => long@ width = n >> 12, row = get_global_id(1), at = row * width + i, plane = width * 1024;
    float density = 0.5f + in[at];
    float momentum = in[at + plane], energy = in[at + 2 * plane];
    float pressure = 0.4f * (energy - 0.5f * momentum * momentum / density);
    out[at] = momentum * momentum / density + pressure;
    out[at + plane] = (energy + pressure) * momentum / density;""", (4096, 1024), (128, 1))
# CLBlast 0f0baa56, reversed.
CHANGES["staggered groups"] = change("", """
    local float tile[16][17];
    int ly = get_local_id(1), across = get_group_id(0);
    int down = @get_group_id(1) => (get_group_id(1) + across) % get_num_groups(1)@;
    float sum = 0;
    for (int first = 0; first < n >> 16; first += 16) {
        tile[ly][l] = in[(down * 16 + ly) * 256 + first + l];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int j = 0; j < 16; j++) sum += tile[ly][j] * in[n / 2 + (first + j) * 1024 + i];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[(down * 16 + ly) * 1024 + i] = sum;""", (1024, 1024), (16, 16))
# CLBlast 40346bb3.
CHANGES["unrolled by 32 for 128"] = change("", """
    local float vector[128]; float sum = 0;
    for (int first = 0; first < n >> 16; first += 128) {
        vector[l] = in[first + l];
        barrier(CLK_LOCAL_MEM_FENCE);
        @_Pragma("unroll") => _Pragma("unroll 32")@
        for (int j = 0; j < 128; j++) sum += in[(first + j) * items + i] * vector[j];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[i] = sum;""", 1 << 16, 128)
# fmt: on
CASES = sides(CHANGES)
