"""Options whose value is a list."""

import click

from prism_resources.naming.codes import CODE_CATEGORIES, find_category


def split_list(
    _context: click.Context, _parameter: click.Parameter, texts: tuple[str, ...]
) -> list[str] | None:
    """Return the values of an option that is repeated, or has commas between its values."""
    values = (value.strip() for text in texts for value in text.split(","))
    return list(filter(None, values)) or None


def _parse_codes(
    context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str] | None:
    codes: dict[str, str] = {}
    for pair in split_list(context, parameter, texts) or ():
        code, _, name = map(str.strip, pair.rpartition("="))
        if not code or not (category := find_category(name)):
            raise click.BadParameter(
                f"{pair!r} is not CODE=CATEGORY, as in sem=Semantic. The categories are "
                f"{', '.join(CODE_CATEGORIES)}."
            )
        if codes.setdefault(code, category) != category:
            raise click.BadParameter(f"the code {code!r} has two categories.")
    return codes or None


codes_option = click.option(
    "--codes",
    metavar="LIST",
    multiple=True,
    callback=_parse_codes,
    help="Your own response codes, as in sem=Semantic,1=Correct.",
)
