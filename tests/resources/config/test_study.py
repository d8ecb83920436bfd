import re
from pathlib import Path

import pytest

from prism_resources.config.study import Study
from prism_resources.config.study_file import PRESETS, read_study, render_template
from prism_resources.errors import PrismError

EXAMPLES = sorted(Path(__file__).parents[3].glob("data/**/*.toml"))
FRACTIONS = [index / 1000 for index in range(1000)]


def read(tmp_path, text):
    (tmp_path / "study.toml").write_text(text, encoding="utf-8")
    return read_study(tmp_path / "study.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sigmas = [1]", "unknown key 'sigmas'. Did you mean 'sigma'"),
        ("sigma = [0.5, -0.1]", "sigma: -0.1 is not allowed"),
        ("sigma = [nan]", "sigma: nan is not allowed"),
        ("sigma = []", "sigma: .. is not allowed"),
        ("rho = [50]", "rho: 50 is not allowed. Give a list of fractions from 0 to 1"),
        ("layers = [-1]", "layers: -1 is not allowed"),
        ("seeds = true", "seeds: True is not allowed"),
        ("seeds = 1000000", "from 1 to 10,000"),
        ('dtype = "int8"', "dtype: 'int8' is not allowed"),
        ('seeds = "12"', "Numbers take no quotes"),
        ('confirmatory = ["Correct-Mixed"]', "confirmatory: 'Correct-Mixed' is not allowed"),
        ('summaries = ["a.csv"]\nseeds = 4', "seeds has no effect with summaries"),
        ('summaries = ["a", "b", "c"]', "At most 2 values"),
        ("include_items = []", "include_items: .. is not allowed. Give a list of targets"),
        (
            'summaries = "a.csv"\nexclude_items = "pig"',
            "exclude_items has no effect with summaries",
        ),
        ('exclude_items = "pig"\n[patients]\nscores = "s"\nloads = "l"', "has only patients"),
        ('preset = "papr"', "Did you mean 'paper'"),
        ('lesion = "zero"\nsigma = 1', "sigma has no effect"),
        ("discovery_seeds = [1, 2]\nvalidation_seeds = [2]", "seed 2 is in both cohorts"),
        ("sigma = [1, 2]\nshares = 2\nseeds = 6", "a multiple of 2 seeds"),
        ('[schedule]\ncron = "daily at 2"', r"\[schedule\] cron: 'daily at 2' is not allowed"),
        ("[schedule]\nsigma = 1", r"sigma is inside \[schedule\]"),
        ('[patients]\nscores = "a.csv"', r"\[patients\] give either masks"),
        ('[patients]\nmasks = "a"', r"\[patients\] give scores .* or trials"),
        ('[patients]\nscores = "a"\nmask = "a"', "unknown key 'mask'. Did you mean 'masks'"),
        ("patients = 3", "patients: 3 is not allowed"),
        (f"sigma = {list(range(1000))}\nrho = {FRACTIONS}", "over the limit of 10,000 doses"),
        (f"seeds = 9000\nsigma = [1, 2, 3]\nrho = {FRACTIONS}", "limit of 20,000,000 cells"),
        ("dtype = auto", "not valid TOML.*line 1"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_setting_is_named(tmp_path, text, message):
    with pytest.raises(PrismError, match=f"study.toml: .*{message}"):
        read(tmp_path, text)


def test_paths_are_relative_to_the_file(tmp_path):
    (tmp_path / "mine").mkdir()
    study = read(tmp_path, '\ufeffmodel = "mine"\r\nbattery = "pictures/"')
    assert (study.model, study.battery) == (str(tmp_path / "mine"), str(tmp_path / "pictures"))


def test_one_dose_has_one_spelling(tmp_path):
    study = read(tmp_path, f"sigma = [1, 1.0, {0.1 + 0.2}, 0.3]\nrho = 1")
    assert (study.sigma, study.rho) == ([0.3, 1.0], [1.0])


def test_a_contrast_may_be_named_either_way_round(tmp_path):
    study = read(tmp_path, 'confirmatory = ["phonemic > SEMANTIC", "Semantic−Phonemic"]')
    assert study.get_confirmatory_mask() == [True] + [False] * 14


@pytest.mark.parametrize("file", [*PRESETS.values(), *EXAMPLES], ids=lambda file: file.name)
def test_shipped_studies_survive_being_resolved(tmp_path, file):
    study = read_study(file)
    assert read(tmp_path, study.to_toml()) == study


@pytest.mark.parametrize("preset", PRESETS)
def test_a_presets_template_is_that_preset(tmp_path, preset):
    assert read(tmp_path, render_template(preset)) == read(tmp_path, f'preset = "{preset}"')


def test_the_paper_preset_has_the_papers_size(tmp_path):
    study = read(tmp_path, 'preset = "paper"')
    assert (len(study.list_cells(0, 40)), [len(subset) for subset in study.cohort_seeds]) == (
        4000,
        [40, 40],
    )
    assert (study.battery, study.device) == (str(tmp_path / "pnt"), "cuda")
    assert study.sigma == [step / 10 for step in range(11, 21)]
    assert read(tmp_path, 'preset = "paper-sampled"') == study.model_copy(
        update={"items_per_cell": 4}
    )


def test_the_grid_limit_counts_the_models_layers():
    study = Study(seeds=1000, sigma=[1.0], rho=FRACTIONS)
    assert len(study.list_layers(20)) == 20
    with pytest.raises(PrismError, match="21 or more layers are over the limit"):
        study.list_layers(21)


def test_the_template_is_the_default_study_and_its_examples_are_valid(tmp_path):
    assert read(tmp_path, render_template(None)) == Study()
    study = read(tmp_path, re.sub(r"(?m)^# (?=\[|\w+ = )", "", render_template(None)))
    assert (study.schedule.seeds, study.patients.covariates, study.width) == (4, ["age"], 1)


def test_patients_alone_need_no_sweep(tmp_path):
    patients = '[patients]\nscores = "a.csv"\nloads = "b.csv"'
    for keys, swept in {"": False, "bootstraps = 200\n": False, "seeds = 20\n": True}.items():
        assert read(tmp_path, read(tmp_path, keys + patients).to_toml()).has_sweep is swept


def test_a_sparse_cohort_covers_the_grid_and_is_analysed_in_whole_squares():
    study = Study(sigma=[1.0, 2.0, 3.0], rho=[0.2, 0.5, 1.0], shares=3, seeds=12)
    grid = sorted(Study(sigma=study.sigma, rho=study.rho).list_doses(0))
    for square in ([0, 2, 4], [6, 8, 10], [1, 3, 5]):
        assert sorted(dose for seed in square for dose in study.list_doses(seed)) == grid
    assert study.select_analysable_seeds({0, 1, 2, 3, 4, 6, 8}) == [0, 2, 4]


def test_choices_may_be_in_any_letter_case(tmp_path):
    typed = 'preset = "Quick-Start"\ndevice = "CPU"\ndtype = "Float32"\nlesion = "Zero"'
    assert read(tmp_path, typed) == read(tmp_path, typed.lower())


@pytest.mark.parametrize("encoding", ["utf-16", "windows-1252"])
def test_a_study_file_may_have_a_windows_encoding(tmp_path, encoding):
    (tmp_path / "study.toml").write_text('prompt = "What’s this?"\r\n', encoding=encoding)
    assert read_study(tmp_path / "study.toml").prompt == "What’s this?"
