import tomllib

import pytest
from PIL import Image

from prism_resources.config.study_file import PRESETS
from prism_resources.errors import PrismError
from prism_resources.naming.battery import read_battery
from prism_resources.naming.item_properties import read_manifest_columns

PNT_PRESETS = [
    name for name, file in PRESETS.items() if "battery" in tomllib.loads(file.read_text())
]


@pytest.mark.parametrize("preset", PNT_PRESETS)
def test_a_paper_preset_gets_the_pnt_manifest_for_the_users_slides(prism, tmp_path, preset):
    assert "model-labelled" in prism("init", tmp_path / "a.toml", "--preset", preset).stdout
    with pytest.raises(PrismError, match=r"no picture 'candle.png'. 174 more of its 175"):
        read_battery(directory := tmp_path / "pnt")
    targets = [line.split(",")[1] for line in (directory / "manifest.csv").read_text().splitlines()]
    for number, target in enumerate(targets[1:], 1):
        name = f"{number:03}_{target.title()}.jpg" if number % 2 else f"{target}.png"
        Image.new("L", (1, 1)).save(directory / name)
    items = read_battery(directory)
    assert [item.target for item in items] == targets[1:]
    assert {item.target: item.alternatives for item in items}["fireman"] == ("firefighter",)
    assert len(read_manifest_columns(directory, ()).table) == 175
    (directory / "candle.gif").touch()
    with pytest.raises(PrismError, match=r"row 2: there is no picture 'candle.png'. Add"):
        read_battery(directory)


@pytest.mark.parametrize("name", ["manifest.csv", "Manifest.xlsx"])
def test_a_users_manifest_is_kept(prism, tmp_path, name):
    (tmp_path / "pnt").mkdir()
    (tmp_path / "pnt" / name).write_text("mine")
    assert "Kept" in prism("init", tmp_path / "a.toml", "--preset", "paper").stdout
    assert [file.read_text() for file in (tmp_path / "pnt").iterdir()] == ["mine"]


def test_other_presets_write_only_the_study_file(prism, tmp_path):
    prism("init", tmp_path / "new/a.toml", "--preset", "sentences")
    assert [file.name for file in (tmp_path / "new").iterdir()] == ["a.toml"]
