"""Target files."""

import json
from pathlib import Path

import pytest

from pytest_clperf.cli import main
from pytest_clperf.model.errors import SettingError
from pytest_clperf.simulate.targets import bundled, find_target, target_of_device
from pytest_clperf.simulate.targets.writing import target_file

H100 = bundled()["h100"].read_text()
ANSWERS = json.loads((Path(__file__).parents[1] / "data/h100_answers.json").read_text())


@pytest.mark.parametrize("name", bundled())
def test_a_bundled_target_agrees_with_itself(name):
    target = find_target(name)
    device, hardware = target.device, target.hardware
    assert target.name == name
    assert target_of_device(device.get("board_name_amd") or device["name"]).name in (name, "mi210")
    assert hardware.units in (device["max_compute_units"], 2 * device["max_compute_units"])
    assert hardware.clock == pytest.approx(device["max_clock_frequency"] * 1e6)
    assert hardware.warp == device.get("warp_size_nv", device.get("wavefront_width_amd"))
    assert (device["global_mem_size"], device["max_mem_alloc_size"]) == (4 << 30, 1 << 30)
    assert target.is_nvidia or f"__{hardware.architecture}__" in target.predefined("CL1.2")


def test_names_are_forgiving_and_an_unknown_one_lists_the_others():
    assert [find_target(name).name for name in ("NVIDIA", "RTX 4090")] == ["h100", "rtx4090"]
    with pytest.raises(SettingError, match=r"nvidia, amd, a100.*path of a target file"):
        find_target("h1000")


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_a_file_as_editors_save_it(tmp_path, encoding, newline):
    (tmp_path / "ours.toml").write_text(H100, encoding, newline=newline)
    assert find_target(tmp_path / "ours.toml") == find_target("h100")


def test_a_file_may_say_only_how_it_differs(tmp_path):
    (path := tmp_path / "ours.toml").write_text('like = "h100"\n[hardware]\nunits = 7')
    target = find_target(path)
    assert (target.name, target.hardware.units, target.hardware.warp) == ("ours", 7, 32)
    assert target.checked == "Not checked."


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[hardware]\nunits = ", "line 3|end of document"),
        ("[hardware]\nunits = 0", "hardware.units"),
        ("[hardware]\nunit = 3", "unknown field `unit`"),
        ("[hardware]\nclock = nan", "hardware.clock"),
        ("[times]\nwait = inf", "times.wait"),
        ("hardware = 3", "hardware"),
        ("[device]\nname = 3", "device.name` must be a string"),
        ("[device]\nlocal_mem_size = -1", "device.local_mem_size` must be a whole number"),
        ("[device]\nmax_work_group_size = 0", "device.max_work_group_size"),
        ("[device]\nmax_work_item_sizes = [1]", "three sizes"),
        ('[device]\nextensions = "cl_khr_fp64"', "device.extensions` must be a list"),
        ("[device]\ncolour = 1", "device.colour` is not a query"),
        ('[driver]\nlanguage = "C"', "driver.language"),
        ('[driver]\noptions = ["("]', "driver.options"),
        ('[driver.image_formats]\nR = "tiny"', "driver.image_formats"),
        ("name = '\xff'", "line 2 is not UTF-8"),
    ],
)
def test_a_bad_file_gets_its_line_or_key(tmp_path, text, named):
    (path := tmp_path / "ours.toml").write_text(f'like = "h100"\n{text}', "latin-1")
    with pytest.raises(SettingError, match=f"ours.toml is not valid: .*({named})"):
        find_target(path)


def test_a_missing_file_and_an_empty_one(tmp_path):
    with pytest.raises(SettingError, match="cannot be read: No such file"):
        find_target(path := tmp_path / "ours.toml")
    path.touch()
    with pytest.raises(SettingError, match="missing required field `hardware`"):
        find_target(path)


def test_a_file_that_is_written_from_a_cards_answers_is_that_cards(tmp_path):
    def asker(table):
        told = {int(number, 16): bytes.fromhex(data) for number, data in ANSWERS[table].items()}
        return told.get

    given = {"name": "ours", "hardware": {"units": 7}}
    like, notes = find_target("a100"), {"hardware": "Counted\nby hand."}
    text = target_file(like, asker("platform"), asker("device"), given, notes)
    (path := tmp_path / "ours.toml").write_text(text)
    ours, h100 = find_target(path), find_target("h100")
    assert (ours.name, ours.hardware.units, ours.times) == ("ours", 7, like.times)
    assert (ours.device, ours.driver.macros) == (h100.device, h100.driver.macros)
    assert ours.driver.largest_allocation == h100.driver.largest_allocation
    assert "# Counted\n# by hand.\n[hardware]" in text


def test_the_command_lists_each_with_how_well_it_is_checked(capsys):
    assert main(["targets", "--json"]) == 0
    rows = {row["name"]: row for row in json.loads(capsys.readouterr().out)}
    assert rows.keys() == bundled().keys() and rows["h100"]["aliases"] == ["nvidia"]
    assert "Untested" in rows["mi210"]["checked"]
    assert main(["targets"]) == 0
    assert "h100 (or nvidia)" in capsys.readouterr().out


def test_a_target_that_was_not_calibrated_has_a_wider_error_and_so_has_one_like_it(tmp_path):
    for name in bundled():
        (path := tmp_path / f"like{name}.toml").write_text(f'like = "{name}"')
        expected = 1 if name in ("h100", "h200") else 2
        assert {find_target(given).error_factor for given in (name, str(path))} == {expected}
