"""The values of the study key `lesion`, one class each. Importable without torch."""

import re
from abc import ABC, abstractmethod
from itertools import product
from random import Random
from statistics import NormalDist
from types import SimpleNamespace
from typing import TYPE_CHECKING, Literal, Protocol, get_args

from prism_resources.errors import SettingError, suggest_choice
from prism_resources.files import compute_digest

if TYPE_CHECKING:
    from torch import Tensor

Unit = Literal["weight", "neuron", "head"]
NAME_PATTERN = "[a-z][a-z0-9_-]{0,39}"
USER_KIND_PATTERN = re.compile(f"{NAME_PATTERN}@[0-9a-f]{{16}}")  # a name, and its rule's digest
DIGEST_SIGMAS, DIGEST_RHOS = (0.1, 0.5, 1.0, 2.0, 10.0), (0.0, 0.05, 0.3, 0.5, 0.9, 1.0)


class Noise(Protocol):
    """Two independent float32 values for each unit of a lesion."""

    @property
    def normal(self) -> "Tensor":
        """Standard normal."""

    @property
    def uniform(self) -> "Tensor":
        """Uniform on [0, 1). Those of neurons or heads are evenly spaced, in random order."""


class LesionKind(ABC):
    """A random factor for each unit, which multiplies its weight or its output."""

    name: str  # in the study file
    uses_sigma = True  # if not, rho is the whole dose and the tables give sigma as 1
    unit: Unit = "weight"
    # With {matrices} for the key `matrices`, {extent} for the layers, and {sigma} and {rho}.
    manifest_phrase = "the user-defined lesion {kind}"
    methods_phrase = "the user-defined rule {kind} changed {extent}, with σ ({sigma}) and ρ ({rho})"

    @abstractmethod
    def compute_factors(self, noise: Noise, sigma: "Tensor", rho: "Tensor") -> "Tensor":
        """Return a float32 factor for each element of `noise`, by elementwise operations."""


class GaussianNoise(LesionKind):
    """W·(1 + σ·Z·M), where Z is standard normal and M is Bernoulli(ρ)."""

    name = "noise"
    manifest_phrase = "multiplicative Gaussian noise on the {matrices} matrices"
    methods_phrase = (
        "a fraction ρ ({rho}) of the weights of {extent} ({matrices}) got multiplicative Gaussian "
        "noise of standard deviation σ ({sigma})"
    )

    def compute_factors(self, noise: Noise, sigma: "Tensor", rho: "Tensor") -> "Tensor":
        return noise.normal.mul_(noise.uniform.lt_(rho)).mul_(sigma).add_(1)


class Zeroing(LesionKind):
    """W·(1 − M), where M is Bernoulli(ρ)."""

    name, uses_sigma = "zero", False
    manifest_phrase = "random zeroing of the {matrices} matrices"
    methods_phrase = "a fraction ρ ({rho}) of the weights of {extent} ({matrices}) was set to zero"

    def compute_factors(self, noise: Noise, sigma: "Tensor", rho: "Tensor") -> "Tensor":
        return noise.uniform.ge_(rho)


class NeuronAblation(Zeroing):
    name, unit = "neuron", "neuron"
    manifest_phrase = "ablation of MLP neurons"
    methods_phrase = "the output of a fraction ρ ({rho}) of the MLP neurons of {extent} was zeroed"


class HeadAblation(Zeroing):
    name, unit = "head", "head"
    manifest_phrase = "ablation of attention heads"
    methods_phrase = (
        "the output of a fraction ρ ({rho}) of the attention heads of {extent} was zeroed"
    )


class UnregisteredKind(LesionKind):
    """A stored study's user-defined kind that this process lacks. Its results still open."""

    def __init__(self, identifier: str) -> None:
        self.name = identifier

    def compute_factors(self, noise: Noise, sigma: "Tensor", rho: "Tensor") -> "Tensor":
        raise SettingError(
            f"lesion: this process has not registered the rule {self.name}, or the rule has "
            "changed. Run the study from the Python script that calls register_lesion_kind."
        )


BUILT_IN_KINDS: dict[str, LesionKind] = {
    kind.name: kind for kind in (GaussianNoise(), Zeroing(), NeuronAblation(), HeadAblation())
}
USER_KINDS: dict[str, LesionKind] = {}  # by identifier, the latest registration last


def register_lesion_kind(kind: LesionKind) -> None:
    """Make `kind.name` a value of the study key `lesion` in this process. Imports torch."""
    name = getattr(kind, "name", "")
    has_valid_name = name not in BUILT_IN_KINDS and re.fullmatch(NAME_PATTERN, name)
    if not (isinstance(kind, LesionKind) and has_valid_name and kind.unit in get_args(Unit)):
        raise SettingError(
            "lesion: register an instance of a LesionKind subclass, whose name is one lower-case "
            f"word other than {', '.join(BUILT_IN_KINDS)}, and whose unit is in {get_args(Unit)}."
        )
    identifier = f"{name}@{_compute_rule_digest(kind)}"
    USER_KINDS.pop(identifier, None)
    USER_KINDS[identifier] = kind


def _compute_rule_digest(kind: LesionKind) -> str:
    """Digest the factors for fixed noise, so that only a change of effect starts a new sweep."""
    import torch

    rng = Random(0)
    normals = [NormalDist().inv_cdf(rng.random()) for _ in range(4096)]
    uniforms, weights = ([rng.random() for _ in normals] for _ in range(2))

    def compute_checksum(dose: tuple[float, float]) -> str:
        noise = SimpleNamespace(normal=torch.tensor(normals), uniform=torch.tensor(uniforms))
        factors = kind.compute_factors(noise, *torch.tensor(dose))
        if getattr(factors, "shape", None) != (len(normals),) or factors.dtype != torch.float32:
            raise SettingError(
                f"lesion: compute_factors of {kind.name} must return a float32 tensor that is "
                "shaped like noise.uniform."
            )
        # Rounded, because the last bits of a function such as exp differ between processors.
        return f"{factors.double() @ torch.tensor(weights, dtype=torch.float64):.4e}"

    doses = list(product(DIGEST_SIGMAS, DIGEST_RHOS))
    checksums = list(map(compute_checksum, doses))
    if checksums != list(map(compute_checksum, doses)):
        raise SettingError(
            f"lesion: compute_factors of {kind.name} gives other factors at each call. Take random "
            "numbers only from its parameter `noise`."
        )
    return compute_digest(checksums, kind.uses_sigma, kind.unit)


def resolve_identifier(name: str) -> str:
    """Return the text that stands for the kind `name` in stored studies and in fingerprints."""
    if name in BUILT_IN_KINDS or USER_KIND_PATTERN.fullmatch(name):
        return name
    identifiers = {identifier.partition("@")[0]: identifier for identifier in USER_KINDS}
    if name not in identifiers:
        hint = suggest_choice(name, [*BUILT_IN_KINDS, *identifiers])
        raise SettingError(f"lesion: there is no kind named {name[:60]!r}. {hint}")
    return identifiers[name]


def get_lesion_kind(name: str) -> LesionKind:
    identifier = resolve_identifier(name)
    return (BUILT_IN_KINDS | USER_KINDS).get(identifier) or UnregisteredKind(identifier)
