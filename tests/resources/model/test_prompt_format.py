"""system_prompt, answer_prefix and image_size, and the encodings of earlier sweeps."""

import pytest
import torch
from transformers import AutoProcessor

from prism_resources.errors import SettingError
from prism_resources.model.families import render_chat
from prism_resources.model.loading import choose_setup, open_model
from prism_resources.model.trial import PromptFormat
from tests.tiny import build_llava_next, build_text_model, open_bundled_picture

PICTURE = open_bundled_picture("candle")
TURNS = "{% for m in messages %}[{{ m.role }}]{{ m.content[-1].text }}{% endfor %}"
THINKING_SWITCH = "{% if enable_thinking is false %}direct{% else %}reason{% endif %}"


@pytest.fixture(scope="module")
def llava_directory(tmp_path_factory):
    return build_llava_next(tmp_path_factory.mktemp("llava"))


@pytest.fixture
def processor(llava_directory):
    return AutoProcessor.from_pretrained(llava_directory)


def test_the_system_turn_and_the_prefix_surround_the_users_turn(tiny):
    inputs = tiny.build_inputs(PICTURE, "Name it.", PromptFormat("Be brief.", "This is a"))
    text = tiny.tokenizer.decode(inputs["input_ids"][0])
    assert text.startswith("<|im_start|>System: Be brief.<end_of_utterance>\nUser:")
    assert text.endswith("Name it.<end_of_utterance>\nAssistant: This is a")


@pytest.mark.parametrize(
    ("template", "prompt_format", "expected"),
    [
        (None, PromptFormat("S.", "A"), "S. P A"),
        (TURNS + "{{ '\\n' }}", PromptFormat("S.", "A"), "[system]S.[user]P\nA"),
        (THINKING_SWITCH, PromptFormat(), "direct"),
        (THINKING_SWITCH, PromptFormat(version=1), "reason"),
        ("<think>", PromptFormat(answer_prefix="A"), "<think>\n</think>\n\nA"),
    ],
)
def test_a_chat_is_rendered_without_thinking(processor, template, prompt_format, expected):
    processor.chat_template = template
    assert render_chat(processor, "P", prompt_format) == expected


@pytest.mark.parametrize("template", ["{{ messages[-1].role }}", "{{ raise_exception('no') }}"])
def test_a_system_prompt_that_the_template_drops_or_rejects_is_refused(processor, template):
    processor.chat_template = template
    with pytest.raises(SettingError, match=r"^system_prompt: .* no system turn"):
        render_chat(processor, "P", PromptFormat("Be brief."))


def test_image_size_only_scales_down_and_the_pil_backend_is_used(llava_directory):
    model = open_model(choose_setup(str(llava_directory), dtype="float32"))
    picture = PICTURE.resize((32, 32))
    plain, large, small = (
        model.embed(picture, "w22", PromptFormat(image_size=size)) for size in (None, 500, 16)
    )
    assert torch.equal(large, plain)
    assert len(small) < len(plain)
    assert picture.size == (32, 32)
    assert type(model._processor.image_processor).__name__.endswith("Pil")


def test_markup_in_a_prefix_and_a_format_for_a_text_model_are_refused(tiny, tmp_path):
    with pytest.raises(SettingError, match=r"^answer_prefix: remove '<end_of_utterance>'"):
        tiny.embed(PICTURE, "Name it.", PromptFormat(answer_prefix="a<end_of_utterance>"))
    model = open_model(choose_setup(str(build_text_model(tmp_path))))
    with pytest.raises(SettingError, match=r"^image_size: this model's inputs have no use"):
        model.embed(None, "w21", PromptFormat(image_size=100))
