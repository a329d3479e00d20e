"""What the model is shown, and which part of it is learnt."""

from importlib.resources import files

import pytest

from runs import rows_of
from trainer.model.encoder import Encoder
from trainer.objectives import dpo, sft
from trainer.objectives.batches import SortedSteps
from trainer.objectives.examples import encode_rows
from trainer.objectives.objective import NOT_LEARNT
from trainer.parameters import parse
from trainer.report import Failure

CHAT = [{"role": role, "content": text} for role, text in zip(["user", "assistant"] * 2, "abcd", strict=True)]
SHORT, LONG = {"prompt": "a", "completion": "b"}, {"prompt": "a", "completion": "word " * 100}


def encoder_for(model, **given):
    return Encoder(str(model), parse(given, "lora", "sft"))


def shown_and_learnt(encoder, row):
    decode = encoder.tokenizer.decode
    examples = encode_rows(sft.SFT(), rows_of(row), encoder).train
    return [(decode(e["input_ids"]), decode([t for t in e["labels"] if t != NOT_LEARNT])) for e in examples]


def test_a_prompt_goes_through_the_chat_template_and_only_the_answer_is_learnt(tiny):
    assert shown_and_learnt(encoder_for(tiny), SHORT) == [
        ("<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\nb<|im_end|>\n", "b<|im_end|>\n")
    ]


def test_every_answer_of_a_conversation_is_learnt_once(tiny):
    [(_, learnt)] = shown_and_learnt(encoder_for(tiny), {"messages": CHAT})
    assert learnt == "b<|im_end|>\nd<|im_end|>\n"


def test_answers_inside_a_prompt_are_not_learnt(tiny):
    [(_, learnt)] = shown_and_learnt(encoder_for(tiny), {"prompt": CHAT[:3], "completion": CHAT[3:]})
    assert learnt == "d<|im_end|>\n"


def test_qwen3s_template_gets_an_example_for_each_answer(tiny):
    encoder = encoder_for(tiny)
    encoder.tokenizer.chat_template = (files("trl") / "chat_templates" / "qwen3.jinja").read_text()
    learnt = [text for _, text in shown_and_learnt(encoder, {"messages": CHAT})]
    assert learnt == [f"<think>\n\n</think>\n\n{answer}<|im_end|>\n" for answer in "bd"]


def test_text_is_learnt_whole_and_as_it_is(tiny):
    assert shown_and_learnt(encoder_for(tiny), {"text": "a b"}) == [("a b<|im_end|>", "a b<|im_end|>")]


def test_a_model_without_a_chat_template_takes_plain_rows_only(tmp_path):
    from tiny_model import make_tiny_model

    encoder = encoder_for(make_tiny_model(tmp_path, chat_template=None))
    assert shown_and_learnt(encoder, SHORT) == [("a\nb<|im_end|>", "\nb<|im_end|>")]
    with pytest.raises(Failure, match="line 1: messages need a chat template"):
        encode_rows(sft.SFT(), rows_of({"messages": CHAT}), encoder)


def test_a_row_that_the_template_refuses_is_named(tiny):
    encoder = encoder_for(tiny)
    encoder.tokenizer.chat_template = "{{ raise_exception('roles must alternate') }}"
    with pytest.raises(Failure, match=r"line 1: .* roles must alternate"):
        encode_rows(sft.SFT(), rows_of({"messages": CHAT}), encoder)


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "a", "chosen": "b", "rejected": "d"},
        {"prompt": CHAT[:1], "chosen": CHAT[1:2], "rejected": CHAT[3:]},
        {"prompt": "a", "chosen": CHAT[:2], "rejected": [CHAT[0], CHAT[3]]},
        {"chosen": CHAT[:2], "rejected": [CHAT[0], CHAT[3]]},
    ],
)
def test_every_spelling_of_a_preference_gives_the_same_tokens(tiny, row):
    encoder = encoder_for(tiny)
    [example] = encode_rows(dpo.DPO(), rows_of(row), encoder).train
    parts = [encoder.tokenizer.decode(example[f"{name}_ids"]) for name in ("prompt", "chosen", "rejected")]
    assert parts == ["<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n", "b<|im_end|>\n", "d<|im_end|>\n"]


def test_long_rows_are_refused_unless_the_user_says_what_to_do(tiny):
    with pytest.raises(Failure, match=r"1 row\(s\) exceed maxLength of 32 tokens \(line 2 has \d+\); raise maxLength"):
        encode_rows(sft.SFT(), rows_of(SHORT, LONG), encoder_for(tiny, maxLength="32"))


@pytest.mark.parametrize(("choice", "kept", "note"), [("cut", 2, "1 cut and 1 dropped"), ("drop", 1, "0 cut and 2")])
def test_cut_and_dropped_rows_are_counted(tiny, choice, kept, note):
    rows = rows_of(SHORT, LONG, {"prompt": "word " * 100, "completion": "cut off"})
    examples = encode_rows(sft.SFT(), rows, encoder_for(tiny, maxLength="32", longRows=choice))
    assert len(examples.train) == kept
    assert examples.longest <= 32
    assert note in rows.notes[0]


def test_the_models_context_bounds_max_length(tiny):
    with pytest.raises(Failure, match="exceed the model's context of 512 tokens"):
        encode_rows(sft.SFT(), rows_of({"text": "word " * 600}), encoder_for(tiny))


def test_an_epoch_takes_each_row_once_and_passes_of_two_hold_little_padding():
    lengths = [10 + row * 37 % 200 for row in range(1003)]
    first, again, second = (list(SortedSteps(lengths, 8, 1, lambda epoch=epoch: epoch)) for epoch in (0, 0, 1))
    assert first == again != second
    assert sorted(first) == list(range(1003))

    def padded(rows):
        return sum(rows * max(lengths[row] for row in first[start : start + rows]) for start in range(0, 1000, rows))

    assert padded(2) < 1.15 * sum(lengths) < 1.5 * sum(lengths) < padded(8)
