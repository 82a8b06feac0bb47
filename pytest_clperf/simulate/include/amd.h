// AMD's media operations, and the commonest built-ins of its compiler.

#define BYTES(x) convert_uint4(AS(uchar4, x))
#define TOTAL(vector) ({ __auto_type v = (vector); v.x + v.y + v.z + v.w; })
#define MEDIA(name, ...) MAP3(uint, amd_##name, uint, uint, uint, __VA_ARGS__)

MEDIA(bitalign, upsample(x, y) >> (z & 31))
MEDIA(bytealign, upsample(x, y) >> (z & 3) * 8)
MEDIA(lerp, AS(uint, convert_uchar4((BYTES(x) + BYTES(y) + (BYTES(z) & 1)) >> 1)))
MEDIA(sad, z + TOTAL(abs_diff(BYTES(x), BYTES(y))))
MEDIA(sadhi, z + (amd_sad(x, y, 0u) << 16))
MEDIA(msad, z + TOTAL(BYTES(y) == 0 ? 0 : abs_diff(BYTES(x), BYTES(y))))
MEDIA(sadw, z + abs_diff(x & 0xffff, y & 0xffff) + abs_diff(x >> 16, y >> 16))
MEDIA(sadd, z + abs_diff(x, y))
MAP2(uint, amd_bfm, uint, uint, ((1u << x) - 1) << y)
BUILTIN uint amd_sad4(uint4 x, uint4 y, uint z) { return z + TOTAL(amd_sad(x, y, (uint4)0)); }
BUILTIN uint amd_pack(float4 x) { return AS(uint, convert_uchar4_sat_rte(x)); }
#define UNPACK(n) MAP1(float, amd_unpack##n, uint, x >> 8 * n & 255)
UNPACK(0) UNPACK(1) UNPACK(2) UNPACK(3)

#define WINDOWS(name, sum) \
    MAP3(ulong, name, ulong, uint, ulong, AS(ulong, (ushort4)( \
        sum((uint)x, y, (uint)z), sum((uint)(x >> 8), y, (uint)(z >> 16)), \
        sum((uint)(x >> 16), y, (uint)(z >> 32)), sum((uint)(x >> 24), y, (uint)(z >> 48)))))
WINDOWS(amd_qsad, amd_sad) WINDOWS(amd_mqsad, amd_msad)

#define FIELD(T) \
    MAP3(T, amd_bfe, T, uint, uint, (y &= 31, z &= 31, !z ? 0 \
        : y + z < 32 ? (T)(x << (32 - y - z)) >> (32 - z) : x >> y))
FIELD(int) FIELD(uint)
#define OF_THREE(T) \
    MAP3(T, amd_min3, T, T, T, min(min(x, y), z)) \
    MAP3(T, amd_max3, T, T, T, max(max(x, y), z)) \
    MAP3(T, amd_median3, T, T, T, max(min(x, y), min(max(x, y), z)))
OF_THREE(int) OF_THREE(uint) OF_THREE(float)

#define GCN(R, name, parameters, ...) BUILTIN R __builtin_amdgcn_##name parameters { return __VA_ARGS__; }
GCN(uint, alignbit, (uint x, uint y, uint z), amd_bitalign(x, y, z))
GCN(uint, alignbyte, (uint x, uint y, uint z), amd_bytealign(x, y, z))
GCN(uint, ubfe, (uint x, uint y, uint z), amd_bfe(x, y, z))
GCN(int, sbfe, (int x, uint y, uint z), amd_bfe(x, y, z))
GCN(float, rcpf, (float x), native_recip(x))
GCN(float, rsqf, (float x), native_rsqrt(x))
GCN(float, sqrtf, (float x), native_sqrt(x))
GCN(float, exp2f, (float x), native_exp2(x))
GCN(float, logf, (float x), native_log2(x))
GCN(float, sinf, (float turns), native_sin(turns * (2 * M_PI_F)))
GCN(float, cosf, (float turns), native_cos(turns * (2 * M_PI_F)))
GCN(float, fmed3f, (float x, float y, float z), amd_median3(x, y, z))
GCN(int, sdot4, (int x, int y, int z, bool saturates), ({
    int sum = TOTAL(convert_int4(AS(char4, x)) * convert_int4(AS(char4, y)));
    saturates ? add_sat(sum, z) : (int)((uint)sum + z);
}))
GCN(uint, udot4, (uint x, uint y, uint z, bool saturates), ({
    uint sum = TOTAL(BYTES(x) * BYTES(y));
    saturates ? add_sat(sum, z) : sum + z;
}))
// Picks 8 to 11 repeat the top bit of an odd byte, 12 is zero, and the others are 255.
GCN(uint, perm, (uint x, uint y, uint picks), ({
    uchar4 pick = AS(uchar4, picks);
    uchar8 bytes = AS(uchar8, upsample(x, y));
    uchar4 signs = AS(uchar4, shuffle(bytes.odd, pick) > (uchar)127), fixed = AS(uchar4, pick > (uchar)12);
    AS(uint, pick < (uchar)8 ? shuffle(bytes, pick) : pick < (uchar)12 ? signs : fixed);
}))

GCN(void, s_barrier, (void), __syncthreads())
GCN(void, wave_barrier, (void), __nvvm_bar_warp_sync(-1))
GCN(void, s_waitcnt, (int counters), __nvvm_bar_warp_sync(-1))
GCN(uint, wavefrontsize, (void), CLPERF_WARP)
GCN(ulong, read_exec, (void), __clperf_ballot(true))
GCN(uint, ballot_w32, (bool test), __clperf_ballot(test))
GCN(ulong, ballot_w64, (bool test), __clperf_ballot(test))
GCN(uint, mbcnt_lo, (uint mask, uint z), z + popcount(mask & (uint)((1ul << __clperf_lane()) - 1)))
GCN(uint, mbcnt_hi, (uint mask, uint z), z + popcount(mask & (uint)(((1ul << __clperf_lane()) - 1) >> 32)))
GCN(int, readlane, (int x, int lane), __clperf_word_of(x, lane))
GCN(int, readfirstlane, (int x), __clperf_word_of(x, __clperf_first_lane()))
GCN(int, ds_bpermute, (int address, int x), __clperf_word_of(x, address >> 2))

#define OF_QUAD(picks, lane) ((lane & ~3) | (picks >> 2 * (lane & 3) & 3))
GCN(int, ds_swizzle, (int x, int pattern), ({
    int lane = __clperf_lane(), masked = ((lane & pattern) | pattern >> 5) ^ pattern >> 10;
    __clperf_word_of(x, pattern & 0x8000 ? OF_QUAD(pattern, lane) : (lane & 32) | (masked & 31));
}))

// The lane that a data-parallel primitive reads, or -1. A row has 16 lanes.
BUILTIN int __clperf_dpp_lane(int control, int lane) {
    int n = control & 15, row = lane & ~15, at = lane & 15;
    if (control < 0x100) return OF_QUAD(control, lane);
    switch (control >> 4) {
    case 0x10: return at + n < 16 ? lane + n : -1;
    case 0x11: return at >= n ? lane - n : -1;
    case 0x12: return row | ((at - n) & 15);
    case 0x13: return n == 0 ? (lane < 63 ? lane + 1 : -1) : n == 4 ? (lane + 1) & 63
        : n == 8 ? lane - 1 : (lane - 1) & 63;
    case 0x14: return n == 0 ? lane ^ 15 : n == 1 ? lane ^ 7 : n == 2 ? row - 1 : lane >= 32 ? 31 : -1;
    case 0x15: return row | n;
    default: return lane ^ n;
    }
}
GCN(int, update_dpp, (int old, int x, int control, int rows, int banks, bool zeroes), ({
    int lane = __clperf_lane(), from = __clperf_dpp_lane(control, lane), value = __clperf_word_of(x, from);
    !(rows >> lane / 16 & banks >> lane / 4 % 4 & 1) ? old : from >= 0 ? value : zeroes ? 0 : old;
}))
GCN(int, mov_dpp, (int x, int control, int rows, int banks, bool zeroes),
    __builtin_amdgcn_update_dpp(0, x, control, rows, banks, zeroes))
