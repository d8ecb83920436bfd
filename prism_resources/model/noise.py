"""The random numbers of a lesion: one normal and one uniform value for each weight."""

from functools import cached_property
from math import tau

import torch
from torch import Tensor


def _to_int64(value: int) -> int:
    """Return the signed integer that has the low 64 bits of `value`."""
    return (value + 2**63) % 2**64 - 2**63


# SplitMix64 (Steele, Lea and Flood 2014), with the constants of Stafford's variant 13.
INCREMENT = _to_int64(0x9E3779B97F4A7C15)
MIXING_ROUNDS = ((30, _to_int64(0xBF58476D1CE4E5B9)), (27, _to_int64(0x94D049BB133111EB)))
FINAL_SHIFT = 31


def _xor_shift(bits: Tensor, shift: int) -> Tensor:
    """Compute bits ^= bits >> shift in place. The mask makes torch's arithmetic shift logical."""
    return bits.bitwise_xor_((bits >> shift).bitwise_and_(2 ** (64 - shift) - 1))


def build_key(seed: int, device: torch.device) -> Tensor:
    return torch.full((), _to_int64(seed), device=device)


def hash_indices(key: Tensor, start: int, count: int) -> Tensor:
    """Return outputs `start` to `start + count - 1` of SplitMix64 seeded with `key`, as int64."""
    # Deriving the increment from `key` stops torch.compile from folding it into 32-bit indexing.
    increment = key - key + INCREMENT
    bits = torch.arange(start + 1, start + 1 + count, device=key.device).mul_(increment).add_(key)
    for shift, multiplier in MIXING_ROUNDS:
        _xor_shift(bits, shift).mul_(multiplier)
    return _xor_shift(bits, FINAL_SHIFT)


class CounterNoise:
    """Values that depend only on `key` and the element's index, so every device draws the same.

    Of an element's 64 bits, 24 give the uniform value. The Box–Muller transform takes the other
    40, as 24 for the radius and 16 for the angle.
    """

    def __init__(self, key: Tensor, start: int, count: int) -> None:
        self._bits = hash_indices(key, start, count)

    @property
    def uniform(self) -> Tensor:
        return self._read_field(40, 24).mul_(2**-24)

    @property
    def normal(self) -> Tensor:
        radius = self._read_field(16, 24).add_(1).mul_(2**-24).log_().mul_(-2).sqrt_()
        return self._read_field(0, 16).add_(0.5).mul_(tau / 2**16).cos_().mul_(radius)

    def _read_field(self, offset: int, width: int) -> Tensor:
        return (self._bits >> offset).int().bitwise_and_(2**width - 1).float()


class StratifiedNoise(CounterNoise):
    """Noise whose uniform values are evenly spaced, so that a fraction ρ is exact to one unit."""

    @property
    def uniform(self) -> Tensor:
        ranks = self._bits.argsort().argsort()
        offset = self._read_field(0, 8)[0].add_(0.5) / 2**8
        return (ranks + offset) / len(ranks)


class GeneratorNoise:
    """The values of draw version 1, from torch's generator. They differ between GPU models."""

    def __init__(self, seed: int, weight: Tensor) -> None:
        self._generator = torch.Generator(weight.device).manual_seed(seed)
        self._weight = weight

    @cached_property
    def uniform(self) -> Tensor:
        return self._allocate_values().uniform_(generator=self._generator)

    @cached_property
    def normal(self) -> Tensor:
        return self._allocate_values().normal_(generator=self._generator)

    def _allocate_values(self) -> Tensor:
        return self._weight.new_empty(self._weight.shape, dtype=torch.float32)
