"""The `prism` command. Each subcommand has its own module, which imports Dagster only when run."""

import gc

import click

from prism_assets.cli import (
    analyze,
    audit,
    compare,
    confirm,
    cortex,
    init,
    plan,
    run,
    score,
    status,
    twin,
    ui,
)
from prism_assets.cli.interrupts import record_interrupts

COMMAND_MODULES = (
    analyze,
    audit,
    compare,
    confirm,
    cortex,
    init,
    plan,
    run,
    score,
    status,
    twin,
    ui,
)


@click.group(commands=[module.command for module in COMMAND_MODULES])
@click.version_option(package_name="prism-lesion-mapping")
@click.pass_context
def main(context: click.Context) -> None:
    """Lesion a language model layer by layer, and map its naming errors."""
    gc.set_threshold(50_000)  # at the default, garbage collection takes a twelfth of an analysis
    context.with_resource(record_interrupts())
