"""Attention over one layer's KV cache: [rows, positions, key then value heads, head width]."""

from contextlib import AbstractContextManager
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import pad, scaled_dot_product_attention

from prism_resources.model.engine.linear import has_onednn, upcast_to_float32

# Up to this sequence length, torch's CPU kernel computes every score, masked ones included.
MAX_BLOCKWISE_LENGTH = 512
QUERY_BLOCK_SIZE = 48
# cuDNN's kernel is the fastest, but plans each new shape for about 50 ms. Long prompts repay that.
MIN_CUDNN_LENGTH = 1024
BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def select_backends(query_count: int) -> AbstractContextManager[object]:
    """Return a context in which attention for `query_count` queries a row takes the best kernel."""
    cudnn = [SDPBackend.CUDNN_ATTENTION] if query_count >= MIN_CUDNN_LENGTH else []
    return sdpa_kernel(cudnn + BACKENDS, set_priority=True)


@upcast_to_float32
def attend_all_positions(queries: Tensor, cache: Tensor) -> Tensor:
    """Return causal attention for `queries`, [rows, positions, heads, head width].

    The queries are those of the last positions in `cache`.
    """
    keys, values = cache.transpose(1, 2).chunk(2, dim=1)
    if cache.shape[1] <= MAX_BLOCKWISE_LENGTH and has_onednn(queries):
        return _attend_in_blocks(queries, keys, values)
    if offset := cache.shape[1] - queries.shape[1]:  # is_causal aligns the first query and key
        queries = pad(queries, (0, 0, 0, 0, offset, 0))
    is_grouped = queries.shape[2] != keys.shape[1]
    return scaled_dot_product_attention(
        queries.transpose(1, 2), keys, values, is_causal=True, enable_gqa=is_grouped
    ).transpose(1, 2)[:, offset:]


@upcast_to_float32
def attend_last_position(queries: Tensor, cache: Tensor, mask: Tensor | None) -> Tensor:
    """Return attention for one query per row, [rows, 1, heads, head width], as [rows, width].

    `mask`, [positions], is True at the positions to attend to.
    """
    row_count, _, head_count, head_width = cache.shape
    keys, values = cache.transpose(1, 2).chunk(2, dim=1)
    # No causal mask is needed, so query heads that share keys are passed as one head's positions.
    grouped_queries = queries.view(row_count, head_count // 2, -1, head_width)
    mask = None if mask is None else mask[None]
    return scaled_dot_product_attention(grouped_queries, keys, values, mask).reshape(row_count, -1)


def _attend_in_blocks(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Attend QUERY_BLOCK_SIZE positions at a time, skipping the keys after each block."""
    attend = (
        _attend_with_residual if queries.dtype == torch.bfloat16 else scaled_dot_product_attention
    )
    attended = torch.empty_like(queries)
    grouped_queries, grouped_output = (
        x.unflatten(2, (keys.shape[1], -1)).transpose(1, 2) for x in (queries, attended)
    )
    offset = keys.shape[2] - queries.shape[1]
    for start in range(0, queries.shape[1], QUERY_BLOCK_SIZE):
        query_block = grouped_queries[:, :, start : start + QUERY_BLOCK_SIZE]
        stop = offset + start + query_block.shape[2]
        mask = _build_causal_mask(offset + start, stop, query_block.shape[3])
        result = attend(query_block.flatten(2, 3), keys[:, :, :stop], values[:, :, :stop], mask)
        grouped_output[:, :, start : stop - offset] = result.unflatten(2, query_block.shape[2:4])
    return attended


@lru_cache(maxsize=64)
def _build_causal_mask(start: int, stop: int, group_size: int) -> Tensor:
    mask = torch.full((stop - start, stop), -torch.inf).triu(start + 1)
    return mask.repeat_interleave(group_size, dim=0)


def _attend_with_residual(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """Attend with oneDNN's bfloat16 matmuls, which are faster than the fused kernel.

    Scores rounded to bfloat16 are too imprecise, so a second matmul adds the rounding residual.
    """
    q, k, v = (x.flatten(0, 1) for x in (queries, keys, values))
    rounded = q @ k.mT
    scores = rounded.float()
    scores += rounded.baddbmm_(q, k.mT, beta=-1)
    torch.add(mask, scores, alpha=q.shape[-1] ** -0.5, out=scores)
    return (scores.softmax(dim=-1).to(v.dtype) @ v).view(queries.shape)
