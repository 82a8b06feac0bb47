"""Sectors and bank conflicts, beside Nsight Compute's for the same text compiled as CUDA.

`twins.py OUT.json` profiles on an NVIDIA GPU. With no argument, the saved counts are compared.
"""

# ruff: noqa: E501 - lines of kernels
import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import cases

from pytest_clperf.simulate.calibration.cases import N, case, data
from pytest_clperf.simulate.kernels import simulate
from pytest_clperf.simulate.targets import find_target

SYNC = "barrier(CLK_LOCAL_MEM_FENCE);"
TWINS = {
    "strided copy": case("out[3 * i + 1] = in[5 * i] + in[i + 3];", N // 8),
    "gather": case("out[i] = in[(int)(in[i] * 1000)];", N // 4),
    "transpose": case(
        f"""local float tile[16][16]; int y = get_local_id(1), x0 = i - l, y0 = get_global_id(1) - y;
        tile[y][l] = in[(y0 + y) * 2048 + i]; {SYNC}
        out[(x0 + y) * 2048 + y0 + l] = tile[l][y];""",
        (2048, 2048),
        (16, 16),
    ),
    "tree sum": case(
        f"""local float part[256]; part[l] = in[i]; {SYNC}
        for (int s = 1; s < n >> 16; s *= 2) {{
            if (2 * s * l < 256) part[2 * s * l] += part[2 * s * l + s];
            {SYNC}
        }}
        if (l == 0) out[i / 256] = part[0];""",
        N // 4,
    ),
    "table of pairs": case(
        f"""local float2 table[256]; table[l] = ((global const float2 *)in)[i]; {SYNC}
        float2 v = table[(int)(in[i] * 256)];
        if (v.x < 0.5f) out[2 * i] = v.y;""",
        N // 4,
    ),
}
AS_CUDA = """
#define kernel __global__
#define local __shared__
#define barrier(fence) __syncthreads()
#define get_local_id(d) (d ? threadIdx.y : threadIdx.x)
#define get_global_id(d) (d ? blockIdx.y * blockDim.y + threadIdx.y : blockIdx.x * blockDim.x + threadIdx.x)
#define get_global_size(d) (gridDim.x * blockDim.x)
"""
METRICS = {
    "sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "bank_conflicts": "derived__memory_l1_wavefronts_shared_excessive",
    "all_conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
    "instructions": "smsp__inst_executed.sum",
}


def profile(folder):
    data().tofile(folder / "data")
    kernels, calls = [], []
    for number, each in enumerate(TWINS.values()):
        kernels.append(each.source.replace("global ", "").replace("void k(", f"void k{number}("))
        grid = ", ".join(str(a // b) for a, b in zip(each.size, each.local, strict=True))
        block = ", ".join(map(str, each.local))
        calls.append(f"k{number}<<<dim3({grid}), dim3({block})>>>(in, out, {N});")
    main = f"""int main() {{
        static float data[{N}]; float *in, *out; fread(data, 4, {N}, fopen("data", "rb"));
        cudaMalloc(&in, sizeof data); cudaMalloc(&out, sizeof data);
        cudaMemcpy(in, data, sizeof data, cudaMemcpyHostToDevice);
        {" ".join(calls)} return cudaDeviceSynchronize(); }}"""
    (folder / "twins.cu").write_text("\n".join(["#include <cstdio>", AS_CUDA, *kernels, main]))
    subprocess.run(
        ["nvcc", "-w", "-arch=native", "twins.cu", "-o", "twins"], cwd=folder, check=True
    )
    names = ",".join(" ".join(METRICS.values()).replace(METRICS["bank_conflicts"], "").split())
    command = f"ncu --clock-control none --csv --page raw --print-units base --section SourceCounters --metrics {names} ./twins"
    out = subprocess.run(command.split(), cwd=folder, text=True, capture_output=True).stdout
    rows = list(csv.DictReader(line for line in out.splitlines() if line.startswith('"')))[1:]
    if len(rows) != len(TWINS):
        sys.exit(out)
    return {
        name: {
            key: sum(float(row.get(m, "nan").replace(",", "")) for m in each.split())
            for key, each in METRICS.items()
        }
        for name, row in zip(TWINS, rows, strict=True)
    }


if __name__ == "__main__" and sys.argv[1:]:
    with tempfile.TemporaryDirectory() as scratch:
        Path(sys.argv[1]).write_text(json.dumps(profile(Path(scratch)), indent=1) + "\n")
elif __name__ == "__main__":
    for name, truth in json.loads(
        Path(__file__).with_name("h100_counters.json").read_text()
    ).items():
        k = simulate([cases.launch(TWINS[name])], find_target("h100"))["k"]
        ours = {
            "sectors": k.memory_bytes / 32,
            "bank_conflicts": k.bank_conflicts,
            "instructions": k.instructions,
        }
        print(f"{name:15}", *(f"{key} {n:,.0f} / {truth[key]:,.0f} " for key, n in ours.items()))
