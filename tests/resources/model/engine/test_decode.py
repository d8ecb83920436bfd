import torch

from prism_resources.model.engine.decode import NON_FINITE, select_greedy_tokens


def test_a_non_finite_or_constant_row_selects_no_token():
    nan, inf = float("nan"), float("inf")
    logits = torch.tensor([[0, 2, 1], [0, nan, 1], [inf, 0, 1], [-inf, 0, 1], [0, 0, 0]])
    assert select_greedy_tokens(logits).tolist() == [1, *[NON_FINITE] * 4]
