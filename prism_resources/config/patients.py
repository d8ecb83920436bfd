"""The [patients] table of a study file, validated."""

from itertools import cycle
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from prism_resources.config.settings import Settings
from prism_resources.naming.codes import CODE_CATEGORIES, find_category

PATH_KEYS = ("scores", "masks", "loads", "atlas", "labels", "trials")
MAX_MEASURES = 12
# Each key that has no effect without another one.
REQUIRED_KEYS = {
    "session": "trials",
    "codes": "trials",
    "measures": "scores",
    "higher_is": "measures",
    "mask_pattern": "masks",
    "mask_threshold": "masks",
}

AsList = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
LowerCase = BeforeValidator(
    lambda value: value.strip().lower() if isinstance(value, str) else value
)
NonEmptyText = Annotated[str, Field(min_length=1)]


def _validate_category(name: str) -> str:
    if not (category := find_category(name)):
        raise ValueError(name)
    return category


class PatientSettings(Settings):
    """The patients' input files, and how to read them."""

    scores: NonEmptyText | None = Field(
        None, description="the path of a table of naming scores, in quotes"
    )
    masks: NonEmptyText | None = Field(None, description="a directory of NIfTI masks, in quotes")
    loads: NonEmptyText | None = Field(
        None, description="the path of a table of lesion loads, in quotes"
    )
    atlas: NonEmptyText | None = Field(
        None, description="the path of a NIfTI label image, in quotes"
    )
    labels: NonEmptyText | None = Field(
        None, description="the path of a table of the atlas's indices and names, in quotes"
    )
    regions: Annotated[list[int | NonEmptyText], AsList] | None = Field(
        None,
        min_length=1,
        max_length=1000,
        description='a list of region names or indices, such as ["PoCG_L", 25], or "all"',
    )
    covariates: Annotated[list[NonEmptyText], AsList] = Field(
        [], max_length=20, description='a list of columns of your tables, such as ["age"]'
    )
    items: int | None = Field(
        None, ge=1, le=100_000, description="the number of items administered, such as 175"
    )
    trials: NonEmptyText | None = Field(
        None, description="the path of a table with a row for each response, in quotes"
    )
    session: Annotated[Literal["first", "last", "all"], LowerCase] | None = Field(
        None, description='"first", "last" or "all", which pools the sessions'
    )
    codes: dict[NonEmptyText, Annotated[str, AfterValidator(_validate_category)]] | None = Field(
        None,
        min_length=1,
        max_length=1000,
        description='your codes with their categories, such as {sem = "Semantic"}. The categories '
        f"are {', '.join(CODE_CATEGORIES)}",
    )
    measures: Annotated[list[Annotated[str, Field(min_length=1, max_length=80)]], AsList] | None = (
        Field(
            None,
            min_length=2,
            max_length=MAX_MEASURES,
            description='2 to 12 numeric columns of the scores, such as ["fluency", "naming"]',
        )
    )
    higher_is: Annotated[list[Annotated[Literal["better", "worse"], LowerCase]], AsList] | None = (
        Field(None, min_length=1, description='"better" or "worse", or one of them per measure')
    )
    mask_pattern: NonEmptyText | None = Field(
        None, description='the masks\' paths with {id} for the patient, such as "{id}/lesion.nii"'
    )
    mask_threshold: float | None = Field(
        None, gt=0, allow_inf_nan=False, description="a number above 0, such as 0.5"
    )

    @property
    def reversed_measures(self) -> list[str]:
        """The measures in which a higher value is a smaller deficit."""
        directions = zip(self.measures or (), cycle(self.higher_is or ()))
        return [name for name, direction in directions if direction == "better"]

    @model_validator(mode="after")
    def _validate_combinations(self) -> Self:
        if not (self.scores or self.trials):
            raise ValueError("give scores (a row for each patient) or trials (for each response).")
        if (self.masks is None) == (self.loads is None):
            raise ValueError("give either masks (a directory) or loads (a table), and not both.")
        if self.labels and not self.atlas:
            raise ValueError("labels names the regions of your own atlas. Give atlas too.")
        for key, required_key in REQUIRED_KEYS.items():
            if getattr(self, key) and not getattr(self, required_key):
                raise ValueError(f"{key} has no effect without {required_key}. Give both.")
        for key in ("trials", "items") if self.measures else ():
            if getattr(self, key):
                raise ValueError(f"{key} has no effect with measures. Remove one of the two.")
        if self.measures and len(self.higher_is or ()) not in (1, len(self.measures)):
            raise ValueError(
                'measures needs higher_is: "better" for scores such as accuracy, or "worse" for '
                "scores such as errors. Give one value, or one for each measure."
            )
        return self
