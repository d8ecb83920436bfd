from itertools import takewhile

import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.shapes import build_random_model, build_random_prompts
from prism_resources.model.engine.prefix_cache import COMMON, PrefixCache, get_common_prefix_length
from prism_resources.model.prompts import to_embedded_prompt


@given(st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=6), min_size=2, max_size=5))
def test_the_common_prefix_leaves_each_prompt_its_last_token(prompts):
    columns = zip(*(prompt[:-1] for prompt in prompts), strict=False)
    expected = len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
    embedded = [to_embedded_prompt(torch.tensor(prompt)[:, None].float()) for prompt in prompts]
    assert get_common_prefix_length(embedded) == expected


def test_items_are_evicted_only_to_fit_the_budget():
    model = build_random_model("random-small", "float32", "cpu")
    prompts = build_random_prompts("random-small", model, 3)
    cache = PrefixCache(model.decoder, list(map(to_embedded_prompt, prompts)))
    max_bytes = sum(map(cache.count_bytes, [COMMON, 1, 2]))
    cache.load({0: 2}, max_bytes, 1024)
    cache.load({1: 1}, max_bytes, 1024)
    assert {item: a.depth for item, a in cache.activations.items()} == {COMMON: 2, 0: 2, 1: 1}
    cache.load({2: 3}, max_bytes, 1024)
    assert {item: a.depth for item, a in cache.activations.items()} == {COMMON: 3, 0: 2, 2: 3}
    held_bytes = [a.inputs.nbytes + a.keys_values.nbytes for a in cache.activations.values()]
    assert held_bytes == list(map(cache.count_bytes, cache.activations))
