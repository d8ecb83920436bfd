"""Verification of the engines' answers against the transformers forward pass."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from prism_resources.model.engine.batching import split_evenly
from prism_resources.model.engine.decode import NON_FINITE, select_greedy_tokens
from prism_resources.model.engine.general import compute_teacher_forced_logits
from prism_resources.model.loaded import Model
from prism_resources.model.prompts import to_model_inputs
from prism_resources.model.trial import DEFAULT_LESION, MAX_TOKENS, Answer, Cell, LesionSpec

MAX_PASS_TOKENS = 2048  # in one forward pass
PERTURBED_RUN_COUNTS = (1, 3, 12)  # perturbed runs added per round, until every token is accepted
TIE_TOLERANCE = 2  # in units of the largest logit change in the perturbed runs


@torch.inference_mode()
def disagreements(
    model: Model,
    prompts: Sequence[Tensor],
    cells: Sequence[Cell],
    answers: Sequence[Sequence[Answer]],
    lesion_spec: LesionSpec = DEFAULT_LESION,
) -> int:
    """Return the number of `answers`, indexed [cell][prompt], that transformers would not give.

    Each answer is teacher-forced through the lesioned model. It counts if a token is not the
    argmax, unless simulated rounding error moves the logits by about that token's gap to the
    argmax.
    """
    count, prompts = 0, model.restore_inputs(prompts)
    # The single pass calls the decoder and the head directly, so it would bypass a top-level hook.
    use_single_pass = model.fast and not model.find_structure_changes()
    for cell, cell_answers in zip(cells, answers, strict=True):
        with model.lesioned(cell, lesion_spec):
            trials = list(zip(prompts, cell_answers, strict=True))
            for trial, logits in zip(
                trials, _compute_answer_logits(model, trials, use_single_pass), strict=True
            ):
                count += not _is_answer_valid(model, *trial, logits, use_single_pass)
    return count


def _is_answer_valid(
    model: Model, prompt: Tensor, answer: Answer, logits: Tensor, use_single_pass: bool
) -> bool:
    """Return whether `answer` stops correctly and each token is the argmax or tied with it."""
    output_tokens = list(answer.tokens)
    is_stop = [token in model.stop_tokens for token in output_tokens]
    if any(is_stop[:-1]) or answer.finite != (any(is_stop) or len(output_tokens) == MAX_TOKENS):
        return False
    expected = output_tokens if answer.finite else [*output_tokens, NON_FINITE]
    logits_by_run, dtype = [logits], model.network.dtype
    for run_count in (0, *PERTURBED_RUN_COUNTS):
        if run_count:
            with _perturb_layer_inputs(model, seed=run_count):
                logits_by_run += _compute_answer_logits(
                    model, [(prompt, answer)] * run_count, use_single_pass
                )
        steps = zip(expected, torch.stack(logits_by_run, dim=1), strict=True)
        if all(_is_argmax_or_tied(token, run_logits, dtype) for token, run_logits in steps):
            return True
    return False


def _is_argmax_or_tied(token: int, logits: Tensor, dtype: torch.dtype) -> bool:
    """Return whether `token` is the argmax of a run, or within rounding error of the maximum.

    `logits` is one step's [runs, vocabulary]. Run 0 is unperturbed.
    """
    argmax_tokens = select_greedy_tokens(logits).tolist()
    if token in argmax_tokens or NON_FINITE in (token, *argmax_tokens):
        return token in argmax_tokens
    centred = logits - logits.mean(dim=-1, keepdim=True)
    max_shift = (centred - centred[0]).abs().max()
    max_logit = logits[0].max()
    rounding_error = max_logit.abs() * max(torch.finfo(dtype).eps, 1e-5)
    return bool(max_logit - logits[0, token] <= max(rounding_error, TIE_TOLERANCE * max_shift))


@contextmanager
def _perturb_layer_inputs(model: Model, seed: int) -> Iterator[None]:
    """Add relative noise of one machine epsilon to each layer's input, to simulate rounding."""
    generator = torch.Generator(model.network.device).manual_seed(seed)

    def add_noise(_layer: object, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
        if not args:
            return None
        x = args[0]
        noise = torch.empty(x.shape, device=generator.device).uniform_(-1, 1, generator=generator)
        noise = noise.to(x.device)  # layers may be on several cards
        return (x * (1 + noise * torch.finfo(x.dtype).eps)).to(x.dtype), *args[1:]

    hooks = [layer.register_forward_pre_hook(add_noise) for layer in model.layers]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()


def _compute_answer_logits(
    model: Model, trials: Sequence[tuple[Tensor, Answer]], use_single_pass: bool
) -> Iterator[Tensor]:
    """Yield the teacher-forced logits of each trial's answer, [steps, vocabulary], in float32."""
    forced_tokens = [
        list(answer.tokens[:-1] if answer.finite else answer.tokens) for _, answer in trials
    ]
    prompts = [prompt for prompt, _ in trials]
    if use_single_pass and all(prompt.is_floating_point() for prompt in prompts):
        for indices in split_evenly(range(len(trials)), MAX_PASS_TOKENS // max(map(len, prompts))):
            yield from _run_single_pass(
                model, [prompts[i] for i in indices], [forced_tokens[i] for i in indices]
            )
    else:  # only `generate` knows how to extend the inputs of every architecture
        for prompt, tokens in zip(prompts, forced_tokens, strict=True):
            yield compute_teacher_forced_logits(model, to_model_inputs(prompt), tokens)[0].float()


def _run_single_pass(
    model: Model, prompts: list[Tensor], forced_tokens: list[list[int]]
) -> list[Tensor]:
    """Return each trial's logits from one forward pass. Causal attention ignores right padding."""
    network, device = model.network, model.network.device
    embed = network.get_input_embeddings()
    sequences = [
        torch.cat([prompt.to(device), embed(torch.tensor(tokens, dtype=torch.long, device=device))])
        for prompt, tokens in zip(prompts, forced_tokens, strict=True)
    ]
    batch = pad_sequence(sequences, batch_first=True)
    hidden_states = network.get_decoder()(inputs_embeds=batch, use_cache=False).last_hidden_state
    answer_states = [
        hidden[len(prompt) - 1 : len(sequence)]
        for hidden, prompt, sequence in zip(hidden_states, prompts, sequences, strict=True)
    ]
    logits = network.get_output_embeddings()(torch.cat(answer_states)).float()
    return list(logits.split([len(states) for states in answer_states]))
