"""The counter-based draw, against SplitMix64 in Python's integers, on each device."""

import math

import pytest
import torch
from scipy import stats
from torch import nn

from prism_resources.model import lesion
from prism_resources.model.device import list_available_devices
from prism_resources.model.noise import CounterNoise, build_key, hash_indices
from prism_resources.model.trial import Cell

DEVICES = list(map(torch.device, list_available_devices()))


def compute_splitmix64(seed, index):
    z = (seed + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


@pytest.mark.parametrize("device", DEVICES, ids=str)
def test_the_hash_gives_the_published_outputs_of_splitmix64(device):
    outputs = hash_indices(build_key(1234567, device), 0, 3).tolist()
    expected = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert [output % 2**64 for output in outputs] == expected


@pytest.mark.parametrize("device", DEVICES, ids=str)
@pytest.mark.parametrize(("seed", "start"), [(0, 0), (2**64 - 1, 70_000_000), (2**63, 2**33)])
def test_values_follow_from_the_key_and_index_alone(device, seed, start):
    noise = CounterNoise(build_key(seed, device), start, 500)
    bits = [compute_splitmix64(seed, index) for index in range(start, start + 500)]
    assert noise.uniform.tolist() == [(x >> 40) / 2**24 for x in bits]
    expected = [
        math.sqrt(-2 * math.log(((x >> 16) % 2**24 + 1) / 2**24))
        * math.cos(math.tau * (x % 2**16 + 0.5) / 2**16)
        for x in bits
    ]
    assert noise.normal.tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("device", DEVICES, ids=str)
def test_a_draw_does_not_depend_on_slicing_thread_count_or_device(device, monkeypatch):
    torch.manual_seed(0)
    layer, cell = nn.Sequential(nn.Linear(401, 333)), Cell(3, 1, 1.5, 0.4)
    expected, original_thread_count = lesion.draw_lesion(layer, cell)["0"], torch.get_num_threads()
    layer.to(device)
    try:
        for slice_size, thread_count in ((1009, 1), (2**20, 1), (2**20, 3)):
            monkeypatch.setattr(lesion, "CPU_SLICE_SIZE", slice_size)
            monkeypatch.setattr(lesion, "ACCELERATOR_SLICE_SIZE", slice_size)
            torch.set_num_threads(thread_count)
            actual = lesion.draw_lesion(layer, cell)["0"].cpu()
            tolerance = 0 if device.type == "cpu" else 1e-6
            assert (actual - expected).abs().max() <= tolerance
    finally:
        torch.set_num_threads(original_thread_count)


def test_values_are_normal_uniform_and_uncorrelated():
    noise = CounterNoise(build_key(7, torch.device("cpu")), 0, 200_000)
    normal, uniform = noise.normal, noise.uniform
    assert stats.kstest(normal, stats.norm.cdf).pvalue > 0.01
    assert stats.kstest(uniform, stats.uniform.cdf).pvalue > 0.01
    series = [normal, normal.abs(), uniform, normal.roll(1), normal.roll(576), uniform.roll(1)]
    assert (torch.stack(series).corrcoef() - torch.eye(len(series))).abs().max() < 0.01
