"""`items_per_cell` from end to end, on the tiny model in float32."""

import polars as pl

from prism_assets.cli.runner import open_runner
from prism_assets.stages.sweep.assets import SEED_TABLES
from prism_resources.config.study_file import read_study
from prism_resources.storage.output_directory import OutputDirectory
from tests.outputs import read_response_files, read_result
from tests.tiny import TRAINED_TARGETS

GRID = {"seeds": 1, "sigma": [2.0, 3.0]}


def test_a_sampled_study_is_a_subset_of_the_full_one_and_widens_to_it(write_study, tmp_path):
    def run_seed(name, **keys):
        """Return the seed's tables from which every result follows, and its saved trial count."""
        study, directory = read_study(write_study(**GRID, **keys)), OutputDirectory(tmp_path / name)
        with open_runner(study, directory, print, None) as runner:
            runner.take_baseline()
            runner.run_seeds([0])
            files, *tables = (runner.table_cache.scan_table(t, [0]).collect() for t in SEED_TABLES)
        return tables, files["trials"].sum()

    full_tables, full_count = run_seed("full")
    (scores, *_), saved_count = run_seed("sampled", items_per_cell=1)
    assert len(scores) == saved_count == full_count / 3
    assert all(row in full_tables[0].rows() for row in scores.rows())
    assert full_tables[0]["category"].n_unique() > 1
    widened_tables, saved_count = run_seed("sampled")
    assert saved_count == full_count
    assert all(map(pl.DataFrame.equals, widened_tables, full_tables, strict=True))


def test_a_selection_of_items_can_leave_cells_and_seeds_empty(prism, write_study, out):
    keys = {"seeds": 4, "items_per_cell": 1, "include_items": [TRAINED_TARGETS[1]]}
    output = prism("run", write_study(**keys), "--out", out).stdout
    totals = read_result(out, "seed_summary.csv")["Total"]
    assert len(totals) == 4 * 2
    assert set(totals) == {0, 1}
    assert f"1 of 3 items = 8 trials. The analysed items have {totals.sum()} of them." in output
    assert read_result(out, "items.csv")["trials"].item() == totals.sum()
    assert "Each lesion was tested on 1 of the 3 items." in (out / "report.html").read_text()
    assert len(read_response_files(out)) == 4
    wider = write_study(**keys | {"items_per_cell": 2})
    assert "8 of 16 saved" in prism("status", wider, "--out", out).stdout
