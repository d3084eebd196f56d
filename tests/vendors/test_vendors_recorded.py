"""The vendors' readers against what real management tools have printed."""

import pytest

from pytest_kernrepro import vendors
from pytest_kernrepro.vendors import Facts, Listed, cards
from pytest_kernrepro.vendors.base import Device

#: For each sample: its vendor, the start of its command or file, then the SDK, driver, cards and a word of a remark.
SAMPLES = {
    "amd-smi_version_rocm6.1.txt": ("amd", "amd-smi", "6.1.0", None, [], ""),
    "mx-smi-L_2.2.6.partial.txt": ("metax", "mx-smi -L", None, None, ["MXC500"] * 4, ""),
    "mx-smi-L_2.2.9_container.partial.txt": ("metax", "mx-smi -L", None, None, ["MXC500"], "card 1 is listed"),
    "mx-smi_2.1.12_8xC500.partial.txt": ("metax", "mx-smi", "2.29.0.19", "2.12.13", [], ""),
    "mx-smi_2.1.6_4xC500_busy.txt": ("metax", "mx-smi", "2.23.0.1018", "2.5.014", [], ""),
    "mx-smi_2.1.6_8xC550.txt": ("metax", "mx-smi", "2.23.0.1018", "2.5.014", [], ""),
    "mx-smi_2.1.9_C500-VF.partial.txt": ("metax", "mx-smi", "2.31.0.6", "2.9.8", [], ""),
    "mx-smi_2.2.12_sgpu_forum-summary.txt": ("metax", "mx-smi", "3.5.3.20", None, [], ""),  # retyped by a person
    "mx-smi_2.2.9_8xC500.txt": ("metax", "mx-smi", "3.3.0.15", "3.4.4", [], ""),
    "mx-smi_sgpu-header_C550.partial.txt": ("metax", "mx-smi", None, None, [], "25% of a card, 8192 MiB"),
    "mx-smi_sgpu-process-rows.partial.txt": ("metax", "mx-smi", None, None, [], ""),
    "mx-smi_sgpu-table_C550.partial.txt": ("metax", "mx-smi", None, None, [], "25% of a card, 8192 MiB"),
    "npu-smi_23.0.0_310B4_alarm.txt": ("ascend", "npu-smi", None, "23.0.0", ["310B4"], "Alarm"),
    "npu-smi_23.0.2.1_2x910B2C_busy.txt": ("ascend", "npu-smi", None, "23.0.2.1", ["910B2C"] * 2, ""),
    "npu-smi_24.1.rc1_8x910B3.txt": ("ascend", "npu-smi", None, "24.1.rc1.b030", ["910B3"] * 8, ""),
    "npu-smi_25.2.0_310P3-duo.partial.txt": ("ascend", "npu-smi", None, "25.2.0", ["310P3"] * 2, ""),
    "npu-smi_25.2.0_Ascend910_dual-chip.txt": ("ascend", "npu-smi", None, "25.2.0", ["Ascend910"] * 4, ""),
    "npu-smi_error_-8005.txt": ("ascend", "npu-smi", None, None, [], "-8005"),
    "npu-smi_error_-8020.txt": ("ascend", "npu-smi", None, None, [], "-8020"),
    "nvidia-smi-L_2gpu.txt": ("nvidia", "nvidia-smi", None, None, [], ""),  # not the table that is asked for
    "nvidia-smi_query_2gpu.csv": (
        "nvidia", "nvidia-smi", None, "570.86.15", ["NVIDIA TITAN V", "NVIDIA RTX 5880 Ada Generation"], "",
    ),
    "nvidia_proc-driver-version.txt": ("nvidia", "/proc", None, "384.98", [], ""),
    "rocm-smi_6.2.4_rx7800xt.json": ("amd", "rocm-smi", None, None, ["Navi 32 [Radeon RX 7700 XT / 7800 XT]"], ""),
    "rocm-smi_concise_8gpu.txt": ("amd", "rocm-smi", None, None, [], ""),
    "rocm-smi_hygon-dtk24.04.3.json": ("hygon", "rocm-smi", None, None, ["DCU xxxx"], ""),
}  # fmt: skip


@pytest.mark.parametrize("name", SAMPLES)
def test_recorded_output_is_read(samples, name):
    owner, start, sdk, driver, names, remark = SAMPLES[name]
    vendor = vendors.get(owner)
    source = next(source for source in (*vendor.tools, *vendor.files) if source.startswith(start))
    text = {source: (samples / "smi" / name).read_text(encoding="utf-8")}
    reading = vendor.read(Facts(files=text, tools=text))
    assert (reading.sdk, reading.driver, [card.name for card in reading.listed]) == (sdk, driver, names)
    remarks = " ".join([*reading.warnings, reading.details.get("sGPU", "")]).strip()
    assert remark in remarks if remark else not remarks
    ids = [card.id for card in reading.listed if card.id]
    assert len(ids) == len(set(ids))


def test_no_vendor_finds_its_cards_in_another_ones_recorded_output(samples):
    for path in (samples / "smi").iterdir():
        owner = SAMPLES.get(path.name, [None])[0]
        for vendor in (vendor for vendor in vendors.every() if vendor.name != owner):
            text = dict.fromkeys(vendor.tools, path.read_text(encoding="utf-8"))
            assert not vendor.read(Facts(tools=text)).listed, (path.name, vendor.name)


def seats(vendor, count, env, listed=(), uuids=None):
    devices = [Device("card", uuid=uuid) for uuid in uuids or [""] * count]
    return cards.visible_devices(vendors.get(vendor), devices, listed, env)


def test_a_card_has_one_key_under_every_mask_and_framework():
    listed = [Listed("card", "GPU-aa11"), Listed("card", "GPU-bb22")]
    views = [
        seats("nvidia", 2, {}, listed)[1],
        seats("nvidia", 1, {"CUDA_VISIBLE_DEVICES": "1"}, listed)[0],
        seats("nvidia", 2, {"CUDA_VISIBLE_DEVICES": "GPU-bb, GPU-aa"}, listed)[0],
        seats("nvidia", 1, {"CUDA_VISIBLE_DEVICES": "1"}, uuids=["bb22"])[0],
    ]
    assert {seat.key for seat in views} == {"nvidia-bb22"}
    assert [seat.env.get("CUDA_VISIBLE_DEVICES") for seat in views] == ["1", None, "GPU-bb", None]
    assert all("1" in seat.names for seat in views)


def test_cards_that_share_a_uuid_still_get_their_own_keys():
    assert [seat.key for seat in seats("metax", 2, {}, uuids=["ab", "ab"])] == ["metax-0", "metax-1"]


def test_a_uuid_outweighs_the_order_of_the_listing():
    placed = seats("nvidia", 2, {}, [Listed("slow", "GPU-aa"), Listed("fast", "GPU-bb")], uuids=["bb", "aa"])
    assert [seat.key for seat in placed] == ["nvidia-bb", "nvidia-aa"]


def test_hip_picks_from_what_rocr_has_left():
    placed = seats("amd", 2, {"ROCR_VISIBLE_DEVICES": "4,6"})
    assert [(seat.key, seat.env["HIP_VISIBLE_DEVICES"]) for seat in placed] == [("amd-4", "0"), ("amd-6", "1")]


def test_a_mask_that_names_a_socket_is_left_whole():
    assert [(seat.key, seat.env) for seat in seats("metax", 2, {"MACA_VISIBLE_DEVICES": "S0"})] == [("metax-S0", {})]
