"""`prism init`."""

import shlex
import tomllib
from pathlib import Path

import click

from prism_assets.cli.session import convert_errors
from prism_resources.config.study_file import PRESETS, TEMPLATE, render_template
from prism_resources.files import write_text

PNT_DIRECTORY = "pnt/"  # the battery of the presets that use the Philadelphia Naming Test
PNT_MANIFEST = TEMPLATE.with_name("pnt-manifest.csv")


@click.command("init")
@click.argument(
    "study_file", metavar="[STUDY.toml]", default="study.toml", type=click.Path(path_type=Path)
)
@click.option("--preset", type=click.Choice(list(PRESETS)), help="Start from these settings.")
def command(study_file: Path, preset: str | None) -> None:
    """Write a commented study file, and its preset's manifest. No file is ever replaced."""
    if study_file.exists(follow_symlinks=False):
        raise click.ClickException(f"{study_file}: exists already. Give another name.")
    text = render_template(preset)
    with convert_errors(study_file):
        if tomllib.loads(text).get("battery") == PNT_DIRECTORY:
            _write_pnt_manifest(study_file.parent / PNT_DIRECTORY)
        write_text(study_file, text)
    click.echo(f"Wrote {study_file}. Edit it, then: prism plan {shlex.quote(str(study_file))}")


def _write_pnt_manifest(directory: Path) -> None:
    from prism_resources.naming.item_properties import find_manifest  # slow to import

    if directory.exists(follow_symlinks=False) and not directory.is_dir():
        raise click.ClickException(f"{directory}: the preset needs a directory here. Move this.")
    if existing := find_manifest(directory):
        click.echo(f"Kept {existing}, which is this study's battery.")
        return
    write_text(path := directory / "manifest.csv", PNT_MANIFEST.read_text(encoding="utf-8"))
    click.echo(
        f"Wrote {path}: the 175 targets of the Philadelphia Naming Test (Roach et al. 1996). Its "
        "accepted alternatives are model-labelled and not the test's own, so check them.\n"
        f"Put your own copy of the drawings in {directory}, named as in candle.png."
    )
