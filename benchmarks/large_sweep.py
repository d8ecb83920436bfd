"""Write a simulated sweep of the paper's size, to time its analysis with `prism run --out DIR`.

    python -m benchmarks.large_sweep DIR [--seeds 12]

A seed has 40 layers × 100 doses × 158 targets, or 632,000 trials. Each target takes its errors from
one item of the reference study, so the findings mean nothing.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.token_counts import encode_response, load_reference, load_tokenizer
from prism_resources.config.study import Study
from prism_resources.model.trial import DEFAULT_MODEL
from prism_resources.naming import BUNDLED
from prism_resources.naming.battery import read_battery
from prism_resources.resources.study import StudyContext
from prism_resources.storage.output_directory import OutputDirectory
from prism_resources.storage.records import Baseline, BaselineTrial
from prism_resources.storage.response_store import CELL_SCHEMA, RESPONSE_SCHEMA

LAYER_COUNT, ITEM_COUNT, DOSES = 40, 158, [step / 10 for step in range(1, 11)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="a new directory")
    parser.add_argument("--seeds", type=int, default=12)
    args = parser.parse_args()
    args.directory.mkdir(parents=True)
    (reference, responses), tokenizer = load_reference(), load_tokenizer(DEFAULT_MODEL)
    trials = [
        BaselineTrial(
            item=item.id,
            picture=f"{item.target}.png",
            target=item.target,
            alternatives=item.alternatives,
            response=f"{item.target.title()}.",
            category="Correct",
        )
        for item in read_battery(BUNDLED)[:ITEM_COUNT]
    ]
    update = {"items": [trial.item for trial in trials], "layer_count": LAYER_COUNT}
    settings = Study(device="cpu", dtype="bfloat16", sigma=DOSES, rho=DOSES, seeds=args.seeds)
    study = StudyContext(settings, output_directory := OutputDirectory(args.directory.resolve()))
    study.save_baseline(
        Baseline(manifest=reference.manifest.model_copy(update=update), trials=trials)
    )
    output_directory.save_study(settings)
    sources = responses.partition_by("item")
    for seed in study.cohorts:
        cells = pl.DataFrame(study.get_design(seed)[0].cells, CELL_SCHEMA, orient="row")
        rng, tables = np.random.default_rng(seed), []
        for index, trial in enumerate(trials):
            source = sources[index % len(sources)].sort("layer")
            depth = (cells["layer"].to_numpy() + rng.random(len(cells))) / LAYER_COUNT
            drawn = source[(depth * len(source)).astype(int)]
            is_correct = (
                pl.col("response").str.to_lowercase().str.contains(source["target"][0][:-1])
            )
            tokens = pl.lit(encode_response(tokenizer, trial.response or ""))
            drawn = drawn.select(
                item=pl.lit(trial.item),
                target=pl.lit(trial.target),
                response=pl.when(is_correct).then(pl.lit(trial.response)).otherwise("response"),
                finite="finite",
                tokens=pl.when(is_correct).then(tokens).otherwise("tokens"),
            )
            tables.append(cells.hstack(drawn).cast(RESPONSE_SCHEMA))
        output_directory.open_responses(study.manifest).save(pl.concat(tables), {})


if __name__ == "__main__":
    main()
