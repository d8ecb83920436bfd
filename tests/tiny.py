"""Four-layer test models. The SmolVLM one is trained in seconds to name three pictures.

The others have random weights and a synthetic vocabulary.
"""

from prism_resources.model.source import CONFIG_GLOBS, fetch_files
from prism_resources.model.trial import DEFAULT_MODEL, DEFAULT_PROMPT
from prism_resources.naming import BUNDLED
from prism_resources.naming.pictures import open_picture

TRAINED_TARGETS = ("candle", "ghost", "dinosaur")  # the first in the bundled battery
PROMPTS = (DEFAULT_PROMPT, "Name it.")


def open_bundled_picture(name):
    return open_picture(BUNDLED / f"{name}.png")


def compute_weight_checksums(model):
    from prism_resources.model.state import capture_values

    return capture_values(model.network, all_buffers=False)


def build_tiny_model(directory):
    import torch
    from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

    from prism_resources.model.families import build_smolvlm_inputs

    release_directory = fetch_files(DEFAULT_MODEL, None, CONFIG_GLOBS)
    processor = AutoProcessor.from_pretrained(release_directory)
    processor.image_processor.size = {"longest_edge": 64}
    processor.image_processor.max_image_size = {"longest_edge": 64}
    processor.image_seq_len = 1
    config = AutoConfig.from_pretrained(release_directory)
    dimensions = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}
    config.vision_config.update(dimensions | {"num_hidden_layers": 1, "image_size": 64})
    config.text_config.update(
        dimensions
        | {"num_hidden_layers": 4, "num_key_value_heads": 2, "head_dim": 8}
        | {"initializer_range": 0.2}
    )
    torch.manual_seed(0)
    model = AutoModelForImageTextToText.from_config(config, dtype=torch.float32)
    examples = []
    for prompt in PROMPTS:
        for name in TRAINED_TARGETS:
            inputs = build_smolvlm_inputs(processor, open_bundled_picture(name), prompt)
            answer = torch.tensor(processor.tokenizer.encode(f" {name.title()}."))
            ids = torch.cat([inputs["input_ids"], answer[None, :-1]], dim=1)
            examples.append((ids, inputs["pixel_values"], answer))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(200):
        losses = [
            torch.nn.functional.cross_entropy(
                model(input_ids=ids, pixel_values=pixels, logits_to_keep=len(answer)).logits[0],
                answer,
            )
            for ids, pixels, answer in examples
        ]
        if max(losses) < 0.05:
            break
        optimizer.zero_grad()
        sum(losses).backward()
        optimizer.step()
    model.save_pretrained(directory)
    processor.save_pretrained(directory)
    return directory


WORD_COUNT = 200
DECODER_CONFIG = {
    "num_hidden_layers": 4,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "vocab_size": WORD_COUNT + 8,
    "initializer_range": 0.2,
    "pad_token_id": 0,
    "bos_token_id": 0,
    "eos_token_id": 1,
}
VISION_CONFIG = {
    "num_hidden_layers": 2,
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_attention_heads": 2,
    "image_size": 16,
    "patch_size": 8,
}


def _save_random_model(directory, model_class, config, processor):
    import torch

    torch.manual_seed(0)
    model = model_class.from_config(config, dtype=torch.float32)
    for name, weight in model.named_parameters():
        if weight.ndim == 1 and "layers" in name:  # norms of 1 and biases of 0 would hide bugs
            weight.data += 0.2 * torch.randn_like(weight)
    model.generation_config.repetition_penalty = 5.0  # which a sweep must ignore
    model.save_pretrained(directory)
    processor.save_pretrained(directory)
    return directory


def build_text_model(directory, model_type="llama", **settings):
    from transformers import AutoConfig, AutoModelForCausalLM, Qwen2Tokenizer

    from benchmarks.shapes import build_word_tokenizer

    config = AutoConfig.for_model(model_type, **DECODER_CONFIG | settings)
    tokenizer = build_word_tokenizer(WORD_COUNT)
    if model_type == "qwen2":  # transformers always loads its vocabulary as BPE
        tokenizer = Qwen2Tokenizer(
            {character: i for i, character in enumerate("#.Ġw0123456789Thecatson")}, []
        )
    return _save_random_model(directory, AutoModelForCausalLM, config, tokenizer)


LLAVA_GRIDS = [[16, 32], [32, 16], [32, 32], [48, 16], [16, 48]]
CHAT_TEMPLATE = "w21 {picture} {{{{ messages[-1].content[1].text }}}} w25"


def _build_picture_tokenizer(*special_tokens):
    """The special tokens' ids start at WORD_COUNT."""
    from benchmarks.shapes import build_word_tokenizer

    tokenizer = build_word_tokenizer(WORD_COUNT)
    tokenizer.add_special_tokens({"extra_special_tokens": list(special_tokens)})
    return tokenizer


def _save_llava(directory, model_type, decoder_type, processor, vision_type, **settings):
    import transformers as hf

    config = hf.AutoConfig.for_model(
        model_type,
        vision_config=hf.AutoConfig.for_model(vision_type, **VISION_CONFIG),
        text_config=hf.AutoConfig.for_model(decoder_type, **DECODER_CONFIG),
        image_token_index=WORD_COUNT,
        **settings,
    )
    return _save_random_model(directory, hf.AutoModelForImageTextToText, config, processor)


def build_llava(directory):
    """Save a LLaVA-1.5 model, which gives every picture the same number of tokens."""
    import transformers as hf

    image_processor = hf.CLIPImageProcessorPil(size={"shortest_edge": 16}, crop_size=16)
    tokenizer = _build_picture_tokenizer("<image>")
    processor = hf.LlavaProcessor(
        image_processor, tokenizer, 8, "default", num_additional_image_tokens=1
    )
    return _save_llava(directory, "llava", "llama", processor, "clip_vision_model")


def build_llava_next(directory, model_type="llama"):
    """Save a LLaVA-1.6 model, in which a picture's shape determines its tile and token counts."""
    import transformers as hf

    grids = {"image_grid_pinpoints": LLAVA_GRIDS}
    image_processor = hf.LlavaNextImageProcessorPil(
        size={"shortest_edge": 16}, crop_size=16, **grids
    )
    tokenizer = _build_picture_tokenizer("<image>")
    processor = hf.LlavaNextProcessor(
        image_processor, tokenizer, 8, "default", num_additional_image_tokens=1
    )
    return _save_llava(directory, "llava_next", model_type, processor, "clip_vision_model", **grids)


def build_llava_onevision(directory):
    import transformers as hf

    grids = {"image_grid_pinpoints": LLAVA_GRIDS}
    processor = hf.LlavaOnevisionProcessor(
        hf.LlavaOnevisionImageProcessorPil(size={"height": 16, "width": 16}, **grids),
        _build_picture_tokenizer("<image>", "<video>"),
        hf.LlavaOnevisionVideoProcessor(),
        num_image_tokens=4,
        vision_feature_select_strategy="full",
        chat_template=CHAT_TEMPLATE.format(picture="<image>"),
    )
    settings = grids | {"video_token_index": WORD_COUNT + 1}
    return _save_llava(
        directory, "llava_onevision", "qwen2", processor, "siglip_vision_model", **settings
    )


def build_qwen_vl(directory, model_type="qwen2_5_vl"):
    """Save a Qwen-VL model, whose picture tokens have positions on three axes."""
    import transformers as hf

    tokens = ["<|image_pad|>", "<|video_pad|>", "<|vision_start|>", "<|vision_end|>"]
    processor_class = hf.Qwen2VLProcessor if model_type == "qwen2_vl" else hf.Qwen2_5_VLProcessor
    processor = processor_class(
        hf.Qwen2VLImageProcessorPil(patch_size=4, min_pixels=64, max_pixels=4096),
        _build_picture_tokenizer(*tokens),
        hf.Qwen2VLVideoProcessor(),
        chat_template=CHAT_TEMPLATE.format(picture="<|vision_start|><|image_pad|><|vision_end|>"),
    )
    vision_config = {"depth": 2, "num_heads": 2, "patch_size": 4, "hidden_size": 32}
    if model_type == "qwen2_vl":
        vision_config |= {"embed_dim": 16}
    else:
        vision_config |= {"intermediate_size": 16, "out_hidden_size": 32, "window_size": 16}
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [1, 2, 1]}
    names = ("image", "video", "vision_start", "vision_end")
    config = hf.AutoConfig.for_model(
        model_type,
        text_config=DECODER_CONFIG | {"rope_parameters": rope},
        vision_config=vision_config,
        **{f"{name}_token_id": WORD_COUNT + index for index, name in enumerate(names)},
    )
    return _save_random_model(directory, hf.AutoModelForImageTextToText, config, processor)


def build_gemma3(directory):
    """Save a Gemma 3 model, whose bidirectional picture attention needs more than embeddings."""
    import transformers as hf

    from benchmarks.shapes import build_word_tokenizer

    special_tokens = {"image_token": "<soft>", "boi_token": "<boi>", "eoi_token": "<eoi>"}
    backend = build_word_tokenizer(WORD_COUNT).backend_tokenizer
    tokenizer = hf.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="</s>", extra_special_tokens=special_tokens
    )
    template = "{{ messages[0].content[1].text }} <boi> w21"
    image_processor = hf.Gemma3ImageProcessorPil(size={"height": 16, "width": 16})
    processor = hf.Gemma3Processor(image_processor, tokenizer, template, image_seq_length=4)
    config = hf.Gemma3Config(
        text_config=DECODER_CONFIG,
        vision_config=VISION_CONFIG,
        mm_tokens_per_image=4,
        image_token_index=tokenizer.image_token_id,
        tie_word_embeddings=False,
    )
    return _save_random_model(directory, hf.AutoModelForImageTextToText, config, processor)
