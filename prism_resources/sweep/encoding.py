"""How a sweep's items are encoded, and where its encoded pictures are cached."""

from pathlib import Path
from typing import NamedTuple

from prism_resources.files import compute_digest
from prism_resources.model.trial import ModelSpec, PromptFormat
from prism_resources.naming.battery import Item
from prism_resources.storage.records import Manifest

ENCODED_DIRECTORY = "encoded"  # in the output directory


class Encoding(NamedTuple):
    """All that decides an item's encoded prompt, apart from the item."""

    model_spec: ModelSpec
    prompt: str
    prompt_format: PromptFormat

    @classmethod
    def from_manifest(cls, manifest: Manifest) -> Encoding:
        return cls(manifest.model_spec, manifest.prompt, manifest.prompt_format)

    def get_cache_path(self, cache_directory: Path, item: Item) -> Path:
        _, *revision_dtype_device = self.model_spec
        version, settings = self.prompt_format.version, self.prompt_format.settings
        digest = compute_digest(
            revision_dtype_device, self.prompt, item.id, version, *settings.items()
        )
        return cache_directory / f"{digest}.safetensors"
