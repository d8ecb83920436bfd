"""Short files with the names of the figures and maps, which are slow to draw."""

import uuid

import polars as pl

from prism_assets.plotting.rendering import FILES_SCHEMA
from prism_resources.patients.images import MAP_FILE_NAMES


def replace_figures(monkeypatch):
    def render_placeholders(figures, *_):
        rows = [(f"{name}.png", uuid.uuid4().bytes) for name in list(figures)[:3]]
        return pl.DataFrame(rows, FILES_SCHEMA, orient="row")

    monkeypatch.setattr("prism_assets.pipeline.metadata.render_plot", lambda *_: b"")
    monkeypatch.setattr("prism_assets.pipeline.figures.render_figures", render_placeholders)


def replace_maps(monkeypatch):
    images = [(name, uuid.uuid4().bytes) for name in MAP_FILE_NAMES[:3]]
    monkeypatch.setattr("prism_assets.stages.cortex.assets.generate_map_images", lambda *_: images)
    monkeypatch.setattr("prism_assets.stages.cortex.assets.encode_image", bytes)
