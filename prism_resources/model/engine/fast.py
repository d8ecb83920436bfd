"""The fast engine: greedy decoding of many prompts under many lesions, within a memory budget.

A lesion in layer ℓ cannot affect lower layers. A prompt's intact activations, keys and values are
therefore cached (the prefix cache), and each lesion's prefill starts from them at layer ℓ.
"""

from collections.abc import Collection, Sequence
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor

from prism_resources.model.device import (
    KVCacheBuffer,
    MemoryBudget,
    compute_memory_budget,
    retry_on_oom,
)
from prism_resources.model.engine.batching import group_by_key, split_evenly
from prism_resources.model.engine.decode import (
    DecodeBatch,
    PrefilledGroup,
    TokenSelector,
    select_greedy_tokens,
)
from prism_resources.model.engine.decoder import Decoder
from prism_resources.model.engine.prefill import Lesion, run_prefill
from prism_resources.model.engine.prefix_cache import COMMON, PrefixCache
from prism_resources.model.prompts import to_embedded_prompt
from prism_resources.model.trial import (
    DEFAULT_LESION,
    MAX_TOKENS,
    Answer,
    Cell,
    ItemIndices,
    LesionSpec,
    list_item_indices,
)


class Trial(NamedTuple):
    cell: Cell
    item: int


class FastEngine:
    """Answers a fixed list of prompts, each of which holds embeddings.

    Prompts are copied to the model's device only when a trial needs them.
    """

    def __init__(
        self,
        decoder: Decoder,
        prompts: Sequence[Tensor],
        stop_tokens: Collection[int],
        budget: MemoryBudget | None = None,
        select_tokens: TokenSelector = select_greedy_tokens,
    ) -> None:
        self.decoder, self._prompt_count, self._select_tokens = decoder, len(prompts), select_tokens
        template = decoder.embed.weight
        self._is_stop_token = torch.isin(
            torch.arange(len(template)), torch.tensor(sorted(stop_tokens), dtype=torch.long)
        ).to(template.device)
        self._budget = budget or compute_memory_budget(template.device)
        self._kv_buffer = KVCacheBuffer(template)
        self._prefixes = PrefixCache(decoder, list(map(to_embedded_prompt, prompts)))

    @torch.inference_mode()
    def answer(
        self,
        cells: Sequence[Cell],
        lesion_spec: LesionSpec = DEFAULT_LESION,
        item_indices: ItemIndices = None,
    ) -> list[list[Answer]]:
        """Return each cell's answers to its items in `item_indices`, or else to all prompts."""
        rows = [
            [Trial(cell, item) for item in items]
            for cell, items in list_item_indices(cells, item_indices, self._prompt_count)
        ]
        trials = sorted({trial for row in rows for trial in row}, key=lambda t: (t.cell.layer, t))
        answers = retry_on_oom(lambda: self._answer_trials(trials, lesion_spec), self._halve_budget)
        return [[answers[trial] for trial in row] for row in rows]

    def _halve_budget(self) -> bool:
        """Halve the budget and free the caches. Return False if it already allowed one trial."""
        items, budget = range(self._prompt_count), self._budget
        was_reducible = budget.batch_bytes >= 2 * min(map(self._count_trial_bytes, items))
        was_reducible |= budget.prefix_cache_bytes >= 2 * min(
            map(self._prefixes.count_bytes, items)
        )
        self._budget = budget.halve_limits()
        self._kv_buffer = KVCacheBuffer(self.decoder.embed.weight)
        self._prefixes.activations.clear()
        return was_reducible

    def _get_cache_shape(self, item: int, row_count: int) -> tuple[int, ...]:
        position_count = self._prefixes.segments[item].stop + MAX_TOKENS
        return len(self.decoder.blocks), row_count, position_count, *self.decoder.kv_shape

    def _count_trial_bytes(self, item: int) -> int:
        """Return the bytes of one trial's KV cache, hidden states and logits."""
        template, embeddings = self.decoder.embed.weight, self._prefixes.segments[item].embeddings
        element_count = prod(self._get_cache_shape(item, 1)) + embeddings.numel() + len(template)
        return element_count * template.element_size()

    def _answer_trials(self, trials: list[Trial], lesion_spec: LesionSpec) -> dict[Trial, Answer]:
        """Run `trials`, which ascend by layer, in chunks of items that fit the prefix cache."""
        prefixes, budget = self._prefixes, self._budget
        depths = {item: min(cell.layer, len(self.decoder.blocks) - 1) for cell, item in trials}
        items = sorted(
            depths, key=lambda i: (i not in prefixes.activations, prefixes.segments[i].stop, i)
        )
        item_bytes = max(map(prefixes.count_bytes, items), default=1)
        answers: dict[Trial, Answer] = {}
        for chunk in split_evenly(items, budget.prefix_cache_bytes // item_bytes):
            chunk_depths = {item: depths[item] for item in chunk}
            prefixes.load(chunk_depths, budget.prefix_cache_bytes, budget.tile_tokens)
            chunk_trials = [trial for trial in trials if trial.item in chunk_depths]
            lesion_bytes = len(lesion_spec.offsets) * self.decoder.block_bytes
            lesion_bytes *= len({trial.cell for trial in chunk_trials})
            trial_bytes = max(map(self._count_trial_bytes, chunk))
            trial_bytes += lesion_bytes // len(chunk_trials)
            for batch in split_evenly(chunk_trials, budget.batch_bytes // trial_bytes):
                answers |= self._run_batch(batch, lesion_spec)
        return answers

    def _run_batch(self, trials: Sequence[Trial], lesion_spec: LesionSpec) -> dict[Trial, Answer]:
        decoder, segments = self.decoder, self._prefixes.segments
        cell_indices = {cell: i for i, cell in enumerate(dict.fromkeys(t.cell for t in trials))}
        lesions = [
            Lesion(cell.layer, decoder.build_lesioned_blocks(cell, lesion_spec))
            for cell in cell_indices
        ]
        groups = group_by_key(trials, lambda trial: segments[trial.item].layout)
        caches = self._kv_buffer.allocate(
            [self._get_cache_shape(group[0].item, len(group)) for group in groups]
        )
        common_cache = None
        if COMMON in segments:
            common_cache = decoder.embed.weight.new_empty(
                self._get_cache_shape(COMMON, len(lesions))
            )
            self._prefill_rows(lesions, [COMMON] * len(lesions), common_cache)
        prefilled_groups = []
        for group, cache in zip(groups, caches, strict=True):
            indices = [cell_indices[trial.cell] for trial in group]
            segment = segments[group[0].item]
            if common_cache is not None:
                cache[:, :, : segment.start] = common_cache[:, indices, : segment.start]
            items = [trial.item for trial in group]
            outputs = self._prefill_rows([lesions[index] for index in indices], items, cache)
            next_position = int(segment.positions.max()) + 1
            prefilled_groups.append(
                PrefilledGroup(cache, outputs, torch.tensor(indices), next_position)
            )
        batch = DecodeBatch(decoder, lesions, prefilled_groups)
        answers = batch.decode_answers(self._is_stop_token, self._select_tokens)
        return dict(zip((trial for group in groups for trial in group), answers, strict=True))

    def _prefill_rows(self, lesions: list[Lesion], items: list[int], cache: Tensor) -> Tensor:
        """Copy each row's intact activations from the prefix cache, and run the layers above."""
        prefixes, segment = self._prefixes, self._prefixes.segments[items[0]]
        hidden = cache.new_empty(len(items), *segment.embeddings.shape)
        cache = cache[:, :, : segment.stop]
        for row, ((layer, _), item) in enumerate(zip(lesions, items, strict=True)):
            activations = prefixes.activations[item]
            hidden[row] = activations.inputs[layer]
            cache[:layer, row, segment.start :] = activations.keys_values[:layer]
        rotation = prefixes.compute_rotation(items[0])
        return run_prefill(self.decoder, lesions, hidden, cache, rotation, self._budget.tile_tokens)
