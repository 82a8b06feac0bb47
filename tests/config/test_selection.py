import pytest

from pytest_clperf.config import naming
from pytest_clperf.config.selection import Listed, select
from pytest_clperf.model.errors import SettingError
from pytest_clperf.model.records import DeviceInfo


def listed(platform, name, kind, *places):
    key, slug = naming.device_key(platform, name), naming.device_slug(platform, name)
    return Listed(DeviceInfo(name, platform, "1", kind, key, slug), places)


DEVICES = [
    listed("NVIDIA CUDA", "NVIDIA GeForce RTX 4090", "gpu", (0, 0)),
    listed(naming.POCL, "basic-znver3-AMD EPYC 7763", "cpu", (1, 0), (2, 0)),
    listed(naming.POCL, "pthread-znver3-AMD EPYC 7763", "cpu", (1, 1), (2, 1)),
    listed("rusticl", "llvmpipe (LLVM 15.0.6, 256 bits)", "cpu", (3, 0)),
    listed("Oclgrind", "Oclgrind Simulator", "simulator", (4, 0)),
]


def test_slugs_are_readable_and_free_of_versions():
    assert [device.info.slug for device in DEVICES] == [
        "nvidia-geforce-rtx-4090",
        "pocl-basic-amd-epyc-7763",
        "pocl-cpu-amd-epyc-7763",
        "rusticl-llvmpipe",
        "oclgrind-simulator",
    ]


@pytest.mark.parametrize(
    ("platform", "before", "after", "same"),
    [
        (naming.POCL, "pthread-skylake-avx512-AMD EPYC", "cpu-znver5-AMD EPYC", True),
        (naming.POCL, "pthread-AMD EPYC", "cpu-x86-64-AMD EPYC", True),
        (naming.POCL, "basic-znver3-AMD EPYC", "cpu-minimal-znver3-AMD EPYC", True),
        (naming.POCL, "basic-znver3-AMD EPYC", "pthread-znver3-AMD EPYC", False),
        (naming.POCL, "cpu-a-Xeon(R) CPU @ 2.20GHz", "cpu-a-Xeon(R) CPU @ 2.80GHz", False),
        ("rusticl", "llvmpipe (LLVM 15.0.6, 256 bits)", "llvmpipe (LLVM 19.1.7, 256 bits)", True),
        (
            "rusticl",
            "RX 6800 (navi21, LLVM 15.0.7, DRM 3.49)",
            "RX 6800 (radeonsi, DRM 3.57)",
            True,
        ),
        ("NVIDIA CUDA", "NVIDIA H100", "NVIDIA H200", False),
    ],
)
def test_a_device_outlives_its_driver(platform, before, after, same):
    assert (naming.device_key(platform, before) == naming.device_key(platform, after)) is same


@pytest.mark.parametrize(
    ("source", "selectors", "chosen"),
    [
        ("--cl-device", ["ALL"], [0, 1, 2, 3, 4]),
        ("--cl-device", ["Gpu"], [0]),
        ("--cl-device", ["cpu"], [1, 2, 3]),
        ("--cl-device", ["2:1"], [2]),
        ("--cl-device", ["4090"], [0]),
        ("--cl-device", ["PTHREAD, gpu", "gpu"], [0, 2]),
        ("--cl-device", ["portable"], [1, 2]),
        ("--cl-device", ["pocl-basic-amd-epyc-7763"], [1]),
        ("--cl-device", ["llvmpipe (LLVM 15.0.6, 256 bits)"], [3]),
        ("PYOPENCL_TEST", ["nvidia;1:0,1"], [0, 1, 2]),
        ("PYOPENCL_TEST", ["portable:pthread"], [2]),
        ("PYOPENCL_TEST", ["1"], [1, 2]),
        ("PYOPENCL_CTX", ["1"], [1]),
        ("PYOPENCL_CTX", [":0"], [0]),
    ],
)
def test_selectors(source, selectors, chosen):
    assert select(selectors, DEVICES, source) == [DEVICES[index] for index in chosen]


@pytest.mark.parametrize("selector", ["accelerator", "gpu,typo", "9:9", ""])
def test_every_term_must_match_and_the_error_lists_the_choices(selector):
    with pytest.raises(SettingError, match=r"(?s)matches no device.*nvidia-geforce-rtx-4090"):
        select([selector], DEVICES, "--cl-device")
