"""A new stage or lesion kind takes one module and one line, and users can add their own assets."""

from unittest.mock import patch

import dagster as dg
import pandas as pd
import polars as pl
import pytest

from prism_assets import definitions, open_study, register_lesion_kind
from prism_assets.pipeline.graph import AssetGraph
from prism_assets.pipeline.stage import Stage, stage_asset
from prism_resources.config.settings import UndeclaredSettingError
from prism_resources.config.study import Study
from prism_resources.config.study_file import read_study
from prism_resources.model.lesion_kinds import USER_KINDS, LesionKind
from prism_resources.resources.study import StudyContext
from prism_resources.storage.output_directory import OutputDirectory
from tests.outputs import read_findings, read_result

TOY_STAGE = "tests.assets.pipeline.toy_stage"


def test_a_new_stage_is_in_the_graph_the_cache_the_tables_and_the_report(
    prism, project, out, monkeypatch
):
    monkeypatch.setattr(definitions, "STAGE_MODULES", [*definitions.STAGE_MODULES, TOY_STAGE])
    monkeypatch.setenv("PRISM_OUT", str(out))
    prism("analyze", project / "a.csv")
    assert "Accuracy was measured in 4 layers." in read_findings(out)
    node = definitions.defs().resolve_asset_graph().get(dg.AssetKey("layer_accuracy"))
    assert (node.group_name, node.parent_keys) == ("accuracy", {dg.AssetKey("seed_summaries")})
    (cached,) = out.glob("derived/layer_accuracy/*/all.parquet")
    assert open_study().get_table("layer_accuracy").equals(pl.read_parquet(cached.read_bytes()))
    assert read_result(out, "layer_accuracy.csv")["Layer"].to_list() == [0, 1, 2, 3]
    report = (out / "report.html").read_text()
    assert '<a href="#accuracy">Accuracy by layer</a>' in report
    assert "<th>accuracy</th>" in report
    (project / "study.toml").write_text('summaries = "a.csv"\nbootstraps = 200')
    prism("run", project / "study.toml")
    assert not cached.exists()
    assert set(read_result(out, "layer_accuracy.csv")["bootstraps"]) == {200}


class Rescaling(LesionKind):
    name, uses_sigma = "flip", False

    def __init__(self, factor):
        self.factor = factor

    def compute_factors(self, noise, sigma, rho):
        return 1 + (noise.uniform < rho).float() * (self.factor - 1)


def test_a_users_lesion_kind_is_run_fingerprinted_and_opens_without_its_class(
    prism, write_study, out
):
    study_file = write_study(lesion="flip", sigma=None, rho=[0.0, 0.5], seeds=1)
    assert "or a registered kind" in prism("run", study_file, "--out", out, code=1).stderr
    with patch.dict(USER_KINDS):
        register_lesion_kind(Rescaling(-1))
        prism("run", study_file, "--out", out)
        first = StudyContext(read_study(study_file), OutputDirectory(out)).manifest
        register_lesion_kind(Rescaling(-2))
        second = StudyContext(read_study(study_file), OutputDirectory(out)).manifest
        assert first.list_differences(second) == ["lesion"]
    responses = open_study(out).scan_responses().collect()
    accuracy = responses.group_by("rho").agg((pl.col("category") == "Correct").mean())
    assert dict(accuracy.rows())[0] == 1 > dict(accuracy.rows())[0.5]
    assert f"the user-defined rule {first.damage.kind} " in (out / "report.html").read_text()
    write_study(lesion=first.damage.kind, sigma=None, rho=[0.0, 0.5], seeds=2)
    assert "has not registered the rule" in prism("run", study_file, "--out", out, code=1).stderr


@pytest.mark.parametrize("key", ["permutations", "confirm.seeds"])
def test_an_asset_cannot_read_a_setting_that_does_not_key_its_cache(out, key):
    @stage_asset(settings=["bootstraps"])
    def upstream():
        return pl.DataFrame({"value": [1]})

    @stage_asset(deps=["upstream"])
    def downstream(settings):
        assert settings.bootstraps == 1000
        return pl.DataFrame({"value": [settings.get_value(key)]})

    study = StudyContext(Study(), OutputDirectory(out))
    graph = AssetGraph([Stage("test", [upstream, downstream])], study)
    resources = {"study": study, "table_cache": graph.table_cache}
    with pytest.raises(UndeclaredSettingError, match=key.rpartition(".")[2]):
        dg.materialize_to_memory(graph.assets, resources=resources)


def test_a_users_assets_read_any_table_and_are_stored(prism, write_study, out, monkeypatch):
    @dg.asset(key_prefix="lab")
    def clusters(layer_maps: pd.DataFrame):
        return layer_maps.head(3).set_index("layer")

    @dg.asset
    def trial_counts(response_table: pl.LazyFrame, scores, findings: str):
        assert "2 seeds × 2 layers" in findings
        return pl.DataFrame({"count": [len(response_table.collect()), len(scores)]})

    @dg.asset(ins={"indexed": dg.AssetIn(clusters.key)})
    def summary(trial_counts, indexed):
        return {"counts": trial_counts["count"].to_list(), "index": indexed.index.name}

    prism("run", write_study(), "--out", out)
    monkeypatch.setenv("PRISM_OUT", str(out))
    assets = [clusters, trial_counts, summary]
    user_definitions = dg.Definitions(assets=assets, jobs=[dg.define_asset_job("lab", assets)])
    merged = dg.Definitions.merge(definitions.defs(), user_definitions)
    with dg.instance_for_test() as instance:
        assert merged.resolve_job_def("lab").execute_in_process(instance=instance).success
        assert merged.load_asset_value("summary", instance=instance) == {
            "counts": [12, 12],
            "index": "layer",
        }
    assert len(pd.read_parquet(out / "user-assets/lab/clusters.parquet")) == 3
    assert "Results:  final" in prism("status").stdout
