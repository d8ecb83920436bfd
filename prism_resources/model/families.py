"""Model families, and how each converts an item into model inputs."""

from collections.abc import Callable
from inspect import signature
from typing import TYPE_CHECKING, Any, NamedTuple

from jinja2 import TemplateError
from transformers.models.auto import modeling_auto

from prism_resources.errors import SettingError
from prism_resources.model.trial import DEFAULT_FORMAT, PromptFormat

if TYPE_CHECKING:
    from PIL.Image import Image


class Family(NamedTuple):
    build_inputs: Callable[..., Any]  # (processor, picture, prompt) -> model inputs
    takes_pictures: bool = True
    embeds: bool = False  # the decoder receives a picture only as embeddings and their positions
    processor_class: str = "AutoProcessor"

    @property
    def takes_format(self) -> bool:
        return "prompt_format" in signature(self.build_inputs).parameters


def build_stem_inputs(tokenizer: Any, _picture: None, stem: str) -> Any:
    """Tokenize the sentence `stem`, with no chat template."""
    return tokenizer(
        stem, return_tensors="pt", return_attention_mask=True, return_token_type_ids=False
    )


def shrink_picture(picture: "Image", max_side: int) -> "Image":
    """Return `picture` scaled down, if necessary, so that no side exceeds `max_side` pixels."""
    from PIL.Image import Resampling

    picture = picture.copy()
    picture.thumbnail((max_side, max_side), Resampling.LANCZOS, reducing_gap=None)
    return picture


def render_chat(processor: Any, prompt: str, prompt_format: PromptFormat) -> str:
    """Return the text of one user turn and the start of the answer, by the chat template."""
    system_prompt, answer_prefix, _, version = prompt_format
    turns = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}]
    if system_prompt:
        turns.insert(0, {"role": "system", "content": [{"type": "text", "text": system_prompt}]})
    has_switch = version > 1 and "enable_thinking" in str(processor.chat_template)
    options = {"enable_thinking": False} if has_switch else {}
    if not processor.chat_template:
        text = f"{system_prompt} {prompt}" if system_prompt else prompt
    else:
        try:
            text = processor.apply_chat_template(turns, add_generation_prompt=True, **options)
        except TemplateError:
            if not system_prompt:
                raise
            text = ""
    if system_prompt and system_prompt.strip() not in text:
        raise SettingError(
            "system_prompt: this model's chat template has no system turn. Put the text in prompt."
        )
    if version > 1 and text.rstrip().endswith("<think>"):  # a template that has no switch
        text += "\n</think>\n\n"
    if answer_prefix:
        text += answer_prefix if text[-1].isspace() else f" {answer_prefix}"
    return text


def build_generic_inputs(
    processor: Any,
    picture: "Image",
    prompt: str,
    prompt_format: PromptFormat = DEFAULT_FORMAT,
    **options: Any,
) -> Any:
    """Encode `picture` and the chat, without a second BOS token if the template adds one."""
    options |= {"text": render_chat(processor, prompt, prompt_format), "return_tensors": "pt"}
    inputs = processor(images=[picture], **options)
    if inputs["input_ids"][0, :2].tolist() == [processor.tokenizer.bos_token_id] * 2:
        return processor(images=[picture], add_special_tokens=False, **options)
    return inputs


def build_smolvlm_inputs(
    processor: Any, picture: "Image", prompt: str, prompt_format: PromptFormat = DEFAULT_FORMAT
) -> Any:
    """Encode `picture` as one tile, padded to a square because the processor would stretch it."""
    from PIL import ImageOps

    side = min(max(picture.size), processor.image_processor.size["longest_edge"])
    square = ImageOps.pad(picture, (side, side), color="white")
    return build_generic_inputs(processor, square, prompt, prompt_format, do_image_splitting=False)


def build_smolvlm2_inputs(
    processor: Any, picture: "Image", prompt: str, prompt_format: PromptFormat = DEFAULT_FORMAT
) -> Any:
    build_inputs = build_smolvlm_inputs if prompt_format.version > 1 else build_generic_inputs
    return build_inputs(processor, picture, prompt, prompt_format)


def build_llava_inputs(
    processor: Any, picture: "Image", prompt: str, prompt_format: PromptFormat = DEFAULT_FORMAT
) -> Any:
    """Encode with the processor's tiling, in Vicuna's format if there is no chat template."""
    if not processor.chat_template:
        prompt = f"USER: {processor.image_token}\n{prompt} ASSISTANT:"
    return build_generic_inputs(processor, picture, prompt, prompt_format)


# By the `model_type` in a model's config.json.
FAMILIES = {
    "idefics3": Family(build_smolvlm_inputs, embeds=True),
    # SmolVLMProcessor gives a picture the same inputs, but imports an LGPL package for videos.
    "smolvlm": Family(build_smolvlm2_inputs, embeds=True, processor_class="Idefics3Processor"),
    "llava": Family(build_llava_inputs, embeds=True),
    "llava_next": Family(build_llava_inputs, embeds=True),
    "llava_onevision": Family(build_generic_inputs, embeds=True),
    "qwen2_vl": Family(build_generic_inputs, embeds=True),
    "qwen2_5_vl": Family(build_generic_inputs, embeds=True),
}
GENERIC_PICTURE_FAMILY = Family(build_generic_inputs)
TEXT_FAMILY = Family(build_stem_inputs, takes_pictures=False, processor_class="AutoTokenizer")


def get_family(model_type: str) -> Family | None:
    """Return the family of `model_type`, or None if it is not a causal or image-text model."""
    if model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
        return FAMILIES.get(model_type, GENERIC_PICTURE_FAMILY)
    is_causal = model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    return (
        TEXT_FAMILY
        if is_causal and model_type not in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        else None
    )
