"""Identifying PRISM's result files in an output directory that has no ledger, as 0.1.0 wrote."""

from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl

from prism_resources.files import DIGEST_GLOB

# The results of 0.1.0, as asset names, by the kinds of input data that a study needed for them.
RESULT_NAMES = {
    (): "findings report contrast_figures",
    ("layers",): """response_table seed_summaries layer_figures baseline seed_profiles
        category_profiles category_peaks layer_maps layer_order_tests network_differences clusters
        layer_replication dose_response dose_surfaces sample_responses label_swap_null
        layer_order_null tfce_volume confirmation confirmation_curves confirmation_figures""",
    ("patients",): """cortex_maps cortex_figures patient_account patients lesion_loads
        cortex_categories cortex_contrasts cortex_replication cortex_null""",
    ("layers", "patients"): "blum_figures blum_accuracy blum_conditions blum_test blum_maps twins",
}
# Every other result is tables/<name>.csv or tables/<name>.parquet.
RESULT_GLOBS = {
    "findings": "findings.txt",
    "report": "report.html",
    "response_table": "tables/responses.parquet",
    "seed_summaries": "tables/seed_summary.csv",
    "cortex_maps": "maps/*.nii.gz",
    "layer_figures": "figures/layers/*",
    "contrast_figures": "figures/contrasts/*",
    **{f"{name}_figures": f"figures/{name}/*" for name in ("confirmation", "cortex", "blum")},
}


def find_unrecorded_files(root: Path, data_kinds: Collection[str]) -> Iterator[Path]:
    """Yield the results of `data_kinds` that match the cache, and all archived results."""
    for required_kinds, names in RESULT_NAMES.items() if data_kinds else ():
        for name in names.split():
            pattern = RESULT_GLOBS.get(name, f"tables/{name}.*")
            for parent in ("sweeps", "imports", "patients"):
                yield from filter(Path.is_file, root.glob(f"{parent}/{DIGEST_GLOB}/{pattern}"))
            if set(required_kinds) <= set(data_kinds):
                cached = next(root.glob(f"derived/{name}/{DIGEST_GLOB}/all.parquet"), None)
                paths = filter(Path.is_file, root.glob(pattern))
                yield from (path for path in paths if _has_expected_content(path, cached))


def _has_expected_content(path: Path, cached: Path | None) -> bool:
    """Without a cached table to compare with, the file's name has to suffice."""
    if path.name == "report.html":
        return b"<title>PRISM: " in path.read_bytes()
    if not cached or path.name in ("findings.txt", "responses.parquet"):
        return True
    content, cached_content = path.read_bytes(), cached.read_bytes()
    try:
        table = pl.read_parquet(cached_content)
        if table.columns == ["file", "content"]:
            return (path.name, content) in table.rows()
        if path.suffix != ".csv":
            return content == cached_content
        numbers = {name: dtype for name, dtype in table.schema.items() if dtype.is_numeric()}
        published = pl.read_csv(content, infer_schema=False).drop("interim", strict=False)
        return published.columns == table.columns and (
            published.cast(pl.Schema(numbers)).select(*numbers).equals(table.select(*numbers))
        )
    except pl.exceptions.PolarsError:
        return False
