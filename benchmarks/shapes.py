"""Models with random weights, and random prompts. They need only torch and transformers."""

from typing import Any

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from prism_resources.model.families import TEXT_FAMILY
from prism_resources.model.loaded import Model
from prism_resources.model.probes import PROBE_TEXTS

SIZE_KEYS = (
    "num_hidden_layers",
    "hidden_size",
    "intermediate_size",
    "num_attention_heads",
    "num_key_value_heads",
)
# The decoder's SIZE_KEYS, its vocabulary size, and the lengths of its prompts.
SHAPES = {
    "random-13b": ((40, 5120, 13824, 40, 40), 32064, (2200, 2400, 2980)),  # LLaVA-1.6-13B's
    "random-256m": ((30, 576, 1536, 9, 3), 49280, (88,)),  # SmolVLM-256M's
    "random-small": ((6, 128, 352, 4, 4), 2000, (55, 60, 75)),
}
COMMON_PREFIX_LENGTH = 5


def build_word_tokenizer(vocabulary_size: int) -> Any:
    """Return a tokenizer of synthetic words. Every fourth ends a sentence, so answers vary."""
    words = ["<unk>", "</s>", *dict.fromkeys(" ".join(PROBE_TEXTS).split())]
    words += [f"w{i}" + "." * (i % 4 == 0) for i in range(len(words), vocabulary_size)]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, unk_token="<unk>", eos_token="</s>")


def build_random_model(shape: str, dtype: str, device: str) -> Model:
    sizes, vocabulary_size, _ = SHAPES[shape]
    settings = dict(zip(SIZE_KEYS, sizes, strict=True), vocab_size=vocabulary_size, eos_token_id=1)
    config = AutoConfig.for_model("llama", max_position_embeddings=4096, **settings)
    torch.manual_seed(0)
    with torch.device(device):
        network = AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype))
    return Model(network, build_word_tokenizer(vocabulary_size), TEXT_FAMILY)


def build_random_prompts(shape: str, model: Model, prompt_count: int) -> list[torch.Tensor]:
    _, vocabulary_size, lengths = SHAPES[shape]
    ids = torch.randint(
        vocabulary_size, (prompt_count, max(lengths)), generator=torch.Generator().manual_seed(0)
    )
    ids[:, :COMMON_PREFIX_LENGTH] = ids[0, :COMMON_PREFIX_LENGTH].clone()
    embed, device = model.network.get_input_embeddings(), model.network.device
    return [embed(row[: lengths[i % len(lengths)]].to(device)).cpu() for i, row in enumerate(ids)]
