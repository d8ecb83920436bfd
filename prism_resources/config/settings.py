"""The base class of the study file's tables."""

from collections.abc import Collection
from functools import reduce
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict


class UndeclaredSettingError(RuntimeError):
    """An asset read a study key that is not part of its cache key."""


class Settings(BaseModel):
    """Each field's description completes the sentence "Give ..." in an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, str_strip_whitespace=True)

    def get_value(self, key: str) -> Any:
        """Return the value of a key such as "patients.items", or None if its table is absent."""
        return reduce(lambda table, name: table and getattr(table, name), key.split("."), self)

    def restrict(self, keys: Collection[str], prefix: str = "") -> Self:
        """Return a copy that raises UndeclaredSettingError on reading a field outside `keys`."""
        copy = self.model_copy()
        for name, value in self:
            if isinstance(value, Settings):
                vars(copy)[name] = value.restrict(keys, f"{prefix}{name}.")
            elif prefix + name not in keys and not self._is_absent_input(name):
                del vars(copy)[name]
        return copy

    def _is_absent_input(self, name: str) -> bool:
        """Whether the field disables whole stages, in which case any asset may read it."""
        return name in ("summaries", "compare", "patients") and getattr(self, name) is None

    if not TYPE_CHECKING:  # which would then accept any attribute

        def __getattr__(self, name: str) -> Any:
            if name in type(self).model_fields:
                raise UndeclaredSettingError(
                    f"{name} is not in the `settings` of this asset or of an upstream one."
                )
            return super().__getattr__(name)
