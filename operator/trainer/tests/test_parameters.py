import re

import pytest

from runs import REPOSITORY
from trainer.parameters import FIELDS, LEARNING_RATES, parse
from trainer.report import Failure


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("learningRate", " 2E-4 ", 0.0002),
        ("learningRate", ".01", 0.01),
        ("numberOfEpochs", "0.5", 0.5),
        ("batchSize", "010", 10),
        ("maxSteps", "1e3", 1000),
        ("seed", "7.0", 7),
        ("schedule", "Cosine", "cosine"),
        ("gradientCheckpointing", "True", "true"),
        ("datasetConfig", "$(id); `id`", "$(id); `id`"),
    ],
)
def test_values_are_read_as_people_write_them(name, text, value):
    got = getattr(parse({name: text}, "lora", "sft"), name)
    assert (got, type(got)) == (value, type(value))


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("learningRat", "1", "did you mean learningRate?"),
        ("learning_rate", "1", "did you mean learningRate?"),
        ("lr", "1", "did you mean learningRate?"),
        ("numEpochs", "1", "did you mean numberOfEpochs?"),
        ("lora_r", "1", "did you mean loraRank?"),
        ("per_device_train_batch_size", "1", "did you mean batchSize?"),
        ("zzz", "1", "there are learningRate, numberOfEpochs"),
        ("learningRate", "2e4", '"2e4" is not a number from 1e-09 to 1'),
        ("learningRate", "0", "not a number from"),
        ("learningRate", "nan", "not a number from"),
        ("learningRate", "", "not a number from"),
        ("learningRate", "0,01", "no comma"),
        ("learningRate", "1; rm -rf x", "not a number from"),
        ("batchSize", "2.5", "not a whole number"),
        ("loraRank", "1024", "from 1 to 512"),
        ("schedule", "fast", "not one of linear, cosine, constant"),
    ],
)
def test_a_bad_parameter_is_refused_with_the_fix(name, text, expected):
    with pytest.raises(Failure, match=re.escape(expected)) as caught:
        parse({name: text}, "lora", "sft")
    assert caught.value.reason == "BadParameter"


def test_all_problems_come_at_once():
    with pytest.raises(Failure, match=r"seed: .*\nbatchSize: "):
        parse({"seed": "x", "batchSize": "0"}, "lora", "sft")


def test_defaults_follow_the_method_and_the_rank():
    assert parse({}, "qlora", "sft").learningRate == 2e-4
    assert parse({}, "full", "dpo").learningRate == 5e-7
    assert parse({"loraRank": "64"}, "lora", "sft").loraAlpha == 64


def test_a_parameter_with_no_effect_is_pointed_out(capsys):
    parse({"loraRank": "8"}, "full", "sft")
    assert "loraRank has no effect" in capsys.readouterr().err


def test_the_docs_give_every_parameter_with_its_default_and_range():
    section = (REPOSITORY / "docs" / "trainer.md").read_text().split("## Parameters")[1].split("\n## ")[0]
    table = {row[0]: row[1:] for row in re.findall(r"^\| `(\w+)` \|(.*?)\|(.*?)\|(.*)\|$", section, re.MULTILINE)}
    assert list(table) == list(FIELDS)
    for name, field in FIELDS.items():
        default, allowed, _ = (cell.replace("`", "").strip() for cell in table[name])
        if name not in ("learningRate", "loraAlpha"):
            assert default == str(field.default), name
        if "range" in field.metadata:
            assert tuple(map(float, allowed.split(" to "))) == field.metadata["range"], name
        else:
            assert allowed == ", ".join(field.metadata.get("choices", [])), name
    assert [float(rate) for rate in re.findall(r"\de-\d", table["learningRate"][2])] == list(LEARNING_RATES.values())
