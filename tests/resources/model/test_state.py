import pytest
import torch

from prism_resources.model import state


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_checksum_detects_permutations_and_sign_flips(dtype):
    weight = torch.randn(600, 512, generator=torch.Generator().manual_seed(0)).to(dtype)
    row, column = torch.tensor([7]), torch.tensor([3])
    edits = [weight, -weight, weight.flip(0), weight.flip(1), weight.roll(4, 1)]
    edits += [weight.index_copy(0, row, -weight[row]), weight.index_fill(0, row, 0)]
    edits += [weight.index_copy(1, column, -weight[:, column])]
    assert len(set(map(state.compute_checksum, edits))) == len(edits)
