"""Decoding of picture files to RGB images."""

from pathlib import Path

from PIL import Image, ImageOps

from prism_resources.errors import PrismError

FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
SUFFIXES = frozenset(
    suffix for suffix, name in Image.registered_extensions().items() if name in FORMATS
)


def open_picture(path: Path) -> Image.Image:
    """Return the image at `path` in RGB, with its EXIF rotation applied and transparency white."""
    try:
        with Image.open(path, formats=FORMATS) as file:
            picture = ImageOps.exif_transpose(file)
            if picture.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white
                picture = picture.convert("I").point(lambda value: value / 257)
            picture = picture.convert("RGBA")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise PrismError(
            f"{path}: cannot read this picture ({error}). Save it again as PNG or JPEG, or remove "
            "it from the battery."
        ) from error
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")
