"""Each model family, against unbatched `generate` from token ids and pixels."""

import csv
from functools import partial

import pytest

from benchmarks.plain_loop import generate_reference_tokens
from prism_resources.model.engine import decoder, general
from prism_resources.model.loading import accepts_pictures, choose_setup, open_model
from prism_resources.model.reference import disagreements
from prism_resources.model.trial import DEFAULT_PROMPT, INTACT, Cell, LesionSpec, PromptFormat
from prism_resources.naming import BUNDLED
from tests.tiny import (
    TRAINED_TARGETS,
    build_gemma3,
    build_llava,
    build_llava_next,
    build_llava_onevision,
    build_qwen_vl,
    build_text_model,
    open_bundled_picture,
)

STEMS = ["w21 w22 w23 w25 w26 w27 w29", "w21 w30 w31", "w21 w33 w34", "w35"]
PICTURE_SIZES = [(30, 30), (60, 20), (20, 34)]
# The builder function, whether it takes pictures, and whether the fast engine runs it.
MODELS = {
    "llava-next": (build_llava_next, True, True),
    "llava-next on gemma": (partial(build_llava_next, model_type="gemma"), True, False),
    "llava": (build_llava, True, True),
    "llava-onevision": (build_llava_onevision, True, True),
    "qwen2-vl": (partial(build_qwen_vl, model_type="qwen2_vl"), True, True),
    "qwen2.5-vl": (build_qwen_vl, True, True),
    "gemma3": (build_gemma3, True, False),
    "llama": (build_text_model, False, True),
    "llama with biases": (partial(build_text_model, mlp_bias=True), False, True),
    "mistral": (partial(build_text_model, model_type="mistral", sliding_window=None), False, True),
    "windowed": (partial(build_text_model, model_type="mistral", sliding_window=3), False, False),
    "qwen2": (partial(build_text_model, model_type="qwen2"), False, True),
    "qwen3": (partial(build_text_model, model_type="qwen3"), False, True),
    "gemma": (
        partial(build_text_model, model_type="gemma", tie_word_embeddings=False),
        False,
        False,
    ),
    "gpt2": (partial(build_text_model, model_type="gpt2"), False, False),
    "mixtral": (partial(build_text_model, model_type="mixtral"), False, False),
    "rwkv": (partial(build_text_model, model_type="rwkv"), False, False),
}


def open_float32_model(directory):
    return open_model(choose_setup(str(directory), dtype="float32"))


def generate_unbatched(model, question, cell, lesion_spec):
    inputs = model.build_inputs(*question).to(model.network.device)
    with model.lesioned(cell, lesion_spec):
        output = model.network.generate(
            **inputs,
            max_new_tokens=8,
            repetition_penalty=1.0,
            eos_token_id=sorted(model.stop_tokens),
        )
    return tuple(output[0, inputs["input_ids"].shape[1] :].tolist())


@pytest.mark.parametrize("name", MODELS)
def test_tokens_equal_generate(name, tmp_path):
    build, takes_pictures, fast = MODELS[name]
    model = open_float32_model(build(tmp_path))
    assert (accepts_pictures(choose_setup(str(tmp_path))), model.fast) == (takes_pictures, fast)
    questions = [(None, stem) for stem in STEMS]
    if takes_pictures:
        questions = [
            (open_bundled_picture(target).resize(size), "w22 w23")
            for target, size in zip(TRAINED_TARGETS, PICTURE_SIZES, strict=True)
        ]
    prompts = [model.embed(*question) for question in questions]
    assert name in ("gemma3", "llava") or len(set(map(len, prompts))) > 1
    engine, cells = model.engine(prompts), [Cell(0, 2, 1.0, 0.5), Cell(1, 0, 2.0, 0.7)]
    for lesion_spec in (LesionSpec("zero", ("mlp", "norms"), (0, 1)), LesionSpec()):
        answers = engine.answer(cells, lesion_spec)
        expected = [
            [generate_unbatched(model, question, cell, lesion_spec) for question in questions]
            for cell in cells
        ]
        assert [[answer.tokens for answer in row] for row in answers] == expected
        assert expected[0] != expected[1]
    sampled = engine.answer(cells, item_indices=[[2, 0], [1]])
    assert sampled == [[answers[0][2], answers[0][0]], [answers[1][1]]]
    assert disagreements(model, prompts, cells, answers) == 0
    assert disagreements(model, prompts[:1], cells[:1], [answers[1][:1]]) == 1
    if name != "rwkv":  # transformers batches it incorrectly, which the load-time probe detects
        assert generate_reference_tokens(model, prompts, cells[0]) == expected[0]


@pytest.fixture(scope="module")
def llama_directory(tmp_path_factory):
    return build_text_model(tmp_path_factory.mktemp("llama"))


def test_a_failed_load_time_probe_selects_the_general_engine(llama_directory, monkeypatch):
    correct_model = open_float32_model(llama_directory)
    expected = correct_model.engine([correct_model.embed(None, stem) for stem in STEMS]).answer(
        [INTACT]
    )
    compute_rotation = decoder.Decoder.compute_rotation
    monkeypatch.setattr(
        decoder.Decoder,
        "compute_rotation",
        lambda self, positions: compute_rotation(self, positions.clamp(max=8)),
    )
    model = open_float32_model(llama_directory)
    assert not model.fast
    assert model.engine([model.embed(None, stem) for stem in STEMS]).answer([INTACT]) == expected


def test_the_general_engine_flags_non_finite_logits_and_restores_the_weights(llama_directory):
    model = open_float32_model(llama_directory)
    prompts = [model.embed(None, stem) for stem in STEMS]
    cells = [Cell(0, 1, 1e39, 1.0), INTACT]
    answers = general.GeneralEngine(model, prompts).answer(cells)
    assert [[answer.finite for answer in row] for row in answers] == [[False] * 4, [True] * 4]
    assert answers == model.engine(prompts).answer(cells)
    assert disagreements(model, prompts, cells, answers) == 0
    assert disagreements(model, prompts, cells, answers[::-1]) == 8


def test_llava_prompts_use_vicunas_format(tmp_path):
    model = open_float32_model(build_llava_next(tmp_path))
    model.tokenizer.add_tokens(["USER:", "ASSISTANT:"])
    words = model.tokenizer.decode(
        model.build_inputs(open_bundled_picture("candle"), "w22")["input_ids"][0]
    ).split()
    assert list(dict.fromkeys(words)) == ["USER:", "<image>", "w22", "ASSISTANT:"]


def test_smolvlm2_takes_one_tile_and_equals_generate_from_pixels():
    model = open_float32_model("HuggingFaceTB/SmolVLM2-256M-Video-Instruct")
    question, cell = (open_bundled_picture("candle"), DEFAULT_PROMPT), Cell(0, 15, 1.0, 1.0)
    prompt = model.embed(*question)
    (intact,), (lesioned,) = model.engine([prompt]).answer([INTACT, cell])
    assert model.fast
    assert len(prompt) < 100
    assert "candle" in model.text(intact)
    assert lesioned.tokens == generate_unbatched(model, question, cell, LesionSpec())
    assert lesioned != intact
    tiled = model.build_inputs(*question, PromptFormat(version=1))
    assert tiled["pixel_values"].shape[1] == 17


def test_smollm2_completes_the_first_bundled_sentences():
    with (BUNDLED.with_name("sentences") / "manifest.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len({row["target"] for row in rows if row["target"].isalpha()}) == len(rows) >= 150
    model = open_float32_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    prompts = [model.embed(None, row["sentence"]) for row in rows[:8]]
    cells = [INTACT, Cell(0, 15, 1.0, 0.5)]
    intact, lesioned = model.engine(prompts).answer(cells)
    assert model.fast
    assert list(map(model.text, intact)) == [f"{row['target']}." for row in rows[:8]]
    assert lesioned != intact
    assert [answer.tokens for answer in lesioned] == generate_reference_tokens(
        model, prompts, cells[1]
    )
