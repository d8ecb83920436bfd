"""Batched decoding of many lesions' trials, which share all layers but the lesioned ones."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from prism_resources.model.engine.attention import attend_last_position, select_backends
from prism_resources.model.engine.decoder import Block, Decoder
from prism_resources.model.engine.graphs import capture_graph
from prism_resources.model.engine.kernels import rotate_heads
from prism_resources.model.engine.prefill import Lesion
from prism_resources.model.trial import MAX_TOKENS, Answer

NON_FINITE, NOT_DECODED = -1, -2  # in place of a token
TokenSelector = Callable[[Tensor], Tensor]


def select_greedy_tokens(logits: Tensor) -> Tensor:
    """Return the argmax of each row of `logits`, or NON_FINITE for a row that is not finite.

    A constant row also gives NON_FINITE: an overflow inside a norm produces zeros, not NaN.
    """
    maximum, argmax = logits.max(dim=-1)
    minimum = logits.amin(dim=-1)
    is_valid = maximum.isfinite() & minimum.isfinite() & (maximum > minimum)
    return argmax.where(is_valid, NON_FINITE)


class PrefilledGroup(NamedTuple):
    """Trials whose prompts have the same length and positions, so attention needs no mask."""

    cache: Tensor  # [layers, rows, prompt length + MAX_TOKENS, key then value heads, head width]
    outputs: Tensor  # [rows, width]: the top layer's output at the prompt's last token
    lesion_indices: Tensor  # [rows], on the CPU
    next_position: int


class DecodeBatch:
    """The unfinished trials of `groups`, as rows in the order of the groups' caches.

    Tokens stay on the device. Each step synchronizes once, to read which trials have finished.
    """

    def __init__(
        self, decoder: Decoder, lesions: Sequence[Lesion], groups: Sequence[PrefilledGroup]
    ) -> None:
        self._decoder, self._lesions = decoder, lesions
        self._caches = [group.cache for group in groups]
        self._outputs = torch.cat([group.outputs for group in groups])
        self._device = device = self._outputs.device
        self._lesion_indices = torch.cat([group.lesion_indices for group in groups])
        positions = [group.next_position for group in groups for _ in range(len(group.outputs))]
        self._positions = torch.tensor(positions, device=device)
        self._trials = torch.arange(len(positions), device=device)
        self._tokens = torch.zeros_like(self._trials)
        self._step = torch.zeros(1, dtype=torch.long, device=device)
        self._lesioned_rows = self._group_lesioned_rows()

    def decode_answers(self, is_stop_token: Tensor, select_tokens: TokenSelector) -> list[Answer]:
        """Return each trial's answer. `is_stop_token` is a mask over the vocabulary."""
        decoder, hidden = self._decoder, self._outputs
        answers = self._tokens.new_full((len(hidden), MAX_TOKENS), NOT_DECODED)
        is_running = torch.ones_like(self._tokens, dtype=torch.bool)
        step_bytes = len(decoder.blocks) * decoder.block_bytes
        step_bytes += sum(cache.nbytes for cache in self._caches)
        is_static = step_bytes <= decoder.acceleration.max_graph_bytes
        replay_step = None
        for step in range(MAX_TOKENS):
            tokens = select_tokens(decoder.compute_logits(hidden))
            answers[self._trials, step] = tokens.where(is_running, NOT_DECODED)
            self._tokens.copy_(tokens.clamp(min=0))
            is_running &= (tokens != NON_FINITE) & ~is_stop_token[self._tokens]
            is_running_on_cpu = is_running.cpu()
            if step == MAX_TOKENS - 1 or not is_running_on_cpu.any():
                break
            self._step.fill_(step)
            if is_static:  # a graph has fixed shapes, so finished trials keep their rows
                replay_step = replay_step or self._capture_step()
                hidden = replay_step()
            else:
                is_running = is_running[self._drop_finished_rows(is_running_on_cpu)]
                hidden = self._run_step(step)
        return [
            Answer(tuple(token for token in row if token >= 0), finite=NON_FINITE not in row)
            for row in answers.tolist()
        ]

    def _capture_step(self) -> Callable[[], Tensor]:
        for cache in self._caches:
            cache[:, :, -MAX_TOKENS:] = 0  # a masked NaN would still reach the output
        return capture_graph(lambda: self._run_step(None), self._device)

    def _drop_finished_rows(self, is_running: Tensor) -> Tensor:
        """Compact each cache in place, by moving its last rows into those of finished trials.

        Return the former index of each remaining row.
        """
        kept_rows, caches, first_row = [], [], 0
        for cache in self._caches:
            is_kept = is_running[first_row : first_row + cache.shape[1]]
            row_count = int(is_kept.sum())
            free_rows = (~is_kept[:row_count]).nonzero()[:, 0]
            moved_rows = is_kept[row_count:].nonzero()[:, 0] + row_count
            kept_rows.append(torch.arange(row_count).index_copy_(0, free_rows, moved_rows))
            kept_rows[-1] += first_row
            first_row += cache.shape[1]
            for free_row, moved_row in zip(free_rows.tolist(), moved_rows.tolist(), strict=True):
                cache[:, free_row] = cache[:, moved_row]
            caches += [cache[:, :row_count]] if row_count else []
        self._caches, rows = caches, torch.cat(kept_rows)
        self._lesion_indices, rows = self._lesion_indices[rows], rows.to(self._device)
        self._lesioned_rows = self._group_lesioned_rows()
        self._trials, self._tokens = self._trials[rows], self._tokens[rows]
        self._positions = self._positions[rows]
        return rows

    def _group_lesioned_rows(self) -> dict[int, list[tuple[Block, Tensor]]]:
        """Return, by layer, each lesioned block and the indices of its rows."""
        indices, row_counts = self._lesion_indices.unique(return_counts=True)
        rows_by_lesion = self._lesion_indices.argsort().to(self._device).split(row_counts.tolist())
        blocks_by_layer = defaultdict(list)
        for index, rows in zip(indices.tolist(), rows_by_lesion, strict=True):
            for layer, block in self._lesions[index].blocks.items():
                blocks_by_layer[layer].append((block, rows))
        return blocks_by_layer

    def _run_step(self, step: int | None) -> Tensor:
        """Run one token per row through all layers, and return the output, [rows, width].

        Each layer runs intact on all rows, and then recomputes the rows that lesion it. If `step`
        is None, only the device knows it, and attention masks the unwritten positions.
        """
        decoder, row_counts = self._decoder, [cache.shape[1] for cache in self._caches]
        rotation = decoder.compute_rotation((self._positions + self._step)[None, :, None])
        slots = [self._step + (cache.shape[2] - MAX_TOKENS) for cache in self._caches]
        masks = [
            torch.arange(cache.shape[2], device=self._device) <= slot if step is None else None
            for cache, slot in zip(self._caches, slots, strict=True)
        ]
        stop = None if step is None else step + 1 - MAX_TOKENS
        hidden = decoder.embed(self._tokens[:, None])
        with select_backends(1):
            for layer, intact_block in enumerate(decoder.blocks):
                lesioned = [(b, rows, hidden[rows]) for b, rows in self._lesioned_rows[layer]]
                qkv = intact_block.project_qkv(hidden)
                for block, rows, inputs in lesioned:
                    for part, lesioned_part in zip(qkv, block.project_qkv(inputs), strict=True):
                        part.index_copy_(0, rows, lesioned_part)
                queries = rotate_heads(qkv[0], rotation).split(row_counts)
                keys_values = torch.cat([rotate_heads(qkv[1], rotation), qkv[2]], dim=2)
                parts = []
                for index, entries in enumerate(keys_values.split(row_counts)):
                    cache = self._caches[index][layer].index_copy_(1, slots[index], entries)
                    parts.append(
                        attend_last_position(queries[index], cache[:, :stop], masks[index])
                    )
                attended = torch.cat(parts)
                intact_block.add_output(hidden, attended)
                for block, rows, inputs in lesioned:
                    hidden.index_copy_(0, rows, block.add_output(inputs, attended[rows]))
        return hidden[:, 0]
