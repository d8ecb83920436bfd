import pytest
import torch

from prism_resources.model.engine import attention, linear


@pytest.mark.parametrize("position_count", [1, 48, 101, attention.MAX_BLOCKWISE_LENGTH + 1])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.004)])
@pytest.mark.parametrize("onednn", [True, False])
def test_attention_equals_the_formula_even_with_large_scores(
    monkeypatch, position_count, dtype, tolerance, onednn
):
    for module in (attention, linear):
        monkeypatch.setattr(module, "has_onednn", lambda _: onednn)
    torch.manual_seed(0)
    queries, cache = (
        (8 * torch.randn(2, position_count, 6, 32)).to(dtype),
        torch.randn(2, position_count, 4, 32).to(dtype),
    )
    keys, values = cache.double().repeat_interleave(3, dim=2).chunk(2, dim=2)
    scores = torch.einsum("bqhd,bkhd->bhqk", queries.double(), keys) / 32**0.5
    scores += torch.full((position_count, position_count), -torch.inf).triu(1)
    expected = torch.einsum("bhqk,bkhd->bqhd", scores.softmax(-1), values)
    for start in (0, position_count // 3):  # the queries that follow a common prefix
        actual = attention.attend_all_positions(queries[:, start:], cache)
        assert (actual - expected[:, start:]).std() < tolerance
