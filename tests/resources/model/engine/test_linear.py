import pytest
import torch

from prism_resources.model.engine import linear


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_16_bit_product_is_the_exact_one_rounded_once(monkeypatch, dtype):
    monkeypatch.setattr(linear, "has_onednn", lambda _: False)
    torch.manual_seed(0)
    x, weight = (torch.randn(rows, 576).to(dtype) for rows in (20, 96))
    exact = (x.double() @ weight.double().T).to(dtype)
    actual = linear.Linear(weight)(x)
    assert actual.dtype == dtype
    assert (actual == exact).float().mean() > 0.99
