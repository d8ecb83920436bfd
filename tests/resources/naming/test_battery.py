import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image

from prism_resources.errors import PrismError
from prism_resources.naming import BUNDLED
from prism_resources.naming.battery import read_battery
from prism_resources.naming.lexicon import is_word
from prism_resources.naming.pictures import open_picture


def write_pictures(directory, *names):
    for index, name in enumerate(names):
        Image.new("RGB", (8, 8), (index * 20, 0, 0)).save(directory / name)


def test_the_bundled_battery_has_distinct_english_targets_and_nonblank_pictures():
    items = read_battery(BUNDLED)
    assert len({item.target for item in items}) == len(items) >= 120
    assert {item.picture for item in items} == set(BUNDLED.glob("*.png"))
    assert all(is_word(item.target) for item in items)
    assert all(np.asarray(open_picture(item.picture)).std() > 5 for item in items)


def test_a_directory_gives_targets_in_natural_sort_order(tmp_path):
    write_pictures(tmp_path, "10_Ice-cream (2).PNG", "2_candle.jpeg", "key.png", ".hidden.png")
    (tmp_path / "notes.docx").touch()
    assert [item.target for item in read_battery(tmp_path)] == ["candle", "ice cream", "key"]


def test_an_item_id_depends_on_the_file_contents_and_not_the_path(tmp_path):
    write_pictures(tmp_path, "key.png")
    (first,) = read_battery(tmp_path)
    shutil.move(tmp_path / "key.png", tmp_path / "7_key.png")
    assert read_battery(tmp_path)[0].id == first.id
    Image.new("RGB", (8, 8), "blue").save(tmp_path / "7_key.png")
    assert read_battery(tmp_path)[0].id != first.id


@pytest.mark.parametrize(
    "text",
    [
        "picture,target,alternatives\na.png,sofa,couch;settee\nb.png,key,\n",
        '\ufeffMy battery;;\r\n;;\r\nTarget ; FILE;Accepted\r\nSofa;a.png;"settee, Couch"\r\n'
        ";;\r\nkey;b.png\r\n",
        "picture\ttarget\talternatives\na.png\tsofa\tcouch|settee\nb.png\tkey\n",
    ],
)
def test_a_manifest_is_read_with_any_delimiter_and_header_alias(tmp_path, text):
    write_pictures(tmp_path, "a.png", "b.png")
    (tmp_path / "manifest.csv").write_bytes(text.encode())
    actual = [(item.picture.name, *item[2:4]) for item in read_battery(tmp_path)]
    assert actual == [("a.png", "sofa", ("couch", "settee")), ("b.png", "key", ())]


@pytest.mark.parametrize(("suffix", "writer"), [("xlsx", "excel"), ("parquet", "parquet")])
def test_a_manifest_is_read_from_excel_and_parquet(tmp_path, suffix, writer):
    write_pictures(tmp_path, "a.png")
    file = tmp_path / f"items.{suffix}"
    getattr(pl.DataFrame({"Target": ["sofa"], "Picture": ["a.png"]}), f"write_{writer}")(file)
    assert [item.target for item in read_battery(file)] == ["sofa"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("picture,noun\na.png,key", "no column is named 'target'"),
        ("picture,target\n\nb.png,key", "row 3: there is no picture 'b.png'"),
        ("picture,target\na.png,12", "row 2: the target '12' has no English word"),
        ("picture,target\na.png,", "no row has a target"),
        ("picture,target\na.png,sofa,couch", "row 2, column 3: more cells than the header"),
        ("picture,target\n", "has no pictures"),
    ],
)
def test_an_invalid_manifest_raises_an_error_with_its_location(tmp_path, text, message):
    write_pictures(tmp_path, "a.png")
    (tmp_path / "manifest.csv").write_text(text)
    with pytest.raises(PrismError, match=message):
        read_battery(tmp_path)


def test_a_repeated_manifest_row_merges_its_alternatives(tmp_path):
    write_pictures(tmp_path, "a.png", "b.png")
    (tmp_path / "manifest.csv").write_text("picture,target\na.png,sofa\nb.png,key")
    expected_ids = [item.id for item in read_battery(tmp_path)]
    (tmp_path / "manifest.csv").write_text(
        "picture,target,alternatives\na.png,sofa,settee\nb.png,key,\na.png,Sofa,couch"
    )
    items = read_battery(tmp_path)
    assert [item.alternatives for item in items] == [("couch", "settee"), ()]
    assert [item.id for item in items] == expected_ids


@pytest.mark.parametrize("missing", ["NA", "n/a", "#N/A", "None", "NULL", "-", ""])
def test_a_missing_value_is_ignored_as_a_target_and_as_an_alternative(tmp_path, missing):
    write_pictures(tmp_path, "a.png")
    (tmp_path / "manifest.csv").write_text(
        f"picture,target,alternatives\nabsent.png,{missing},\na.png,sofa,couch;{missing}"
    )
    assert [item[2:4] for item in read_battery(tmp_path)] == [("sofa", ("couch",))]


@pytest.mark.parametrize(
    "pattern",
    [
        *("Slide{}.jpeg", "IMG_000{}.jpg", "Picture {}.png", "stim0{}.png", "Folie{}.png"),
        *("Screenshot 2026-01-02 at 10.00.0{} AM.png", "PNT.00{}.jpeg", "Slajd{}.png"),
    ],
)
def test_serial_file_names_are_rejected(tmp_path, pattern):
    write_pictures(tmp_path, *map(pattern.format, range(2)))
    with pytest.raises(PrismError, match=r"do not say what the pictures show.*manifest\.csv"):
        read_battery(tmp_path)


@pytest.mark.parametrize("stems", ["dog1 dog2 cat1", "dog1 dog2", "slide1 slide2 cat1", "slide"])
def test_numbered_exemplars_are_valid(tmp_path, stems):
    write_pictures(tmp_path, *(f"{stem}.png" for stem in stems.split()))
    expected = sorted(stem.rstrip("12") for stem in stems.split())
    assert [item.target for item in read_battery(tmp_path)] == expected


def test_a_file_name_without_a_word_is_rejected(tmp_path):
    write_pictures(tmp_path, "001.png")
    with pytest.raises(PrismError, match=r"001\.png: the name has no English word"):
        read_battery(tmp_path)


@pytest.mark.parametrize(
    ("mode", "colour", "options", "expected"),
    [
        ("RGBA", (0, 0, 0, 0), {}, 255),
        ("LA", (0, 0), {}, 255),
        ("P", 0, {"transparency": 0}, 255),
        ("L", 100, {}, 100),
        ("I;16", 100 * 257, {}, 100),
    ],
)
def test_transparency_is_white_and_grey_stays_grey(tmp_path, mode, colour, options, expected):
    Image.new(mode, (4, 4), colour).save(tmp_path / "a.png", **options)
    assert open_picture(tmp_path / "a.png").getpixel((0, 0)) == (expected,) * 3


def test_exif_rotation_is_applied(tmp_path):
    rotated, exif = Image.new("L", (32, 16)), Image.Exif()
    rotated.paste(255, (0, 0, 16, 16))
    exif[0x0112] = 6  # turn a quarter clockwise, which takes the left side to the top
    rotated.save(tmp_path / "a.jpg", exif=exif)
    upright = open_picture(tmp_path / "a.jpg")
    assert upright.size == (16, 32)
    assert upright.getpixel((8, 4))[0] > 200 > upright.getpixel((8, 28))[0]


@pytest.mark.parametrize("sentence", ["A café  sells", "A cafe\u0301 sells ___.", "A café sells…"])
def test_a_sentence_is_normalized_for_unicode_whitespace_and_blanks(tmp_path, sentence):
    (tmp_path / "clean.csv").write_text("sentence,target\nA café sells,coffee", encoding="utf-8")
    (tmp_path / "typed.csv").write_text(f"Target;Sentence\nCoffee;{sentence}", encoding="utf-8")
    assert read_battery(tmp_path / "typed.csv") == read_battery(tmp_path / "clean.csv")
