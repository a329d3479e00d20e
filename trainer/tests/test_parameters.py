import json
import re

import pytest

from runs import REPOSITORY
from trainer.parameters import RULES, Parameters, check_together, convert, parse
from trainer.report import Failure

# The operator's check is tested on the same cases.
CASES = json.loads((REPOSITORY / "internal" / "preflight" / "testdata" / "parameter-cases.json").read_bytes())


@pytest.mark.parametrize("case", CASES["accepted"], ids=str)
def test_values_are_read_as_people_write_them(case):
    got = getattr(parse({case["name"]: case["text"]}, "lora", "sft"), case["name"])
    assert (got, type(got)) == (case["value"], type(case["value"]))


@pytest.mark.parametrize("case", CASES["refused"], ids=str)
def test_a_bad_parameter_is_refused_with_the_fix(case):
    with pytest.raises(Failure, match=re.escape(case["message"])) as caught:
        parse({case["name"]: case["text"]}, "lora", "sft")
    assert caught.value.reason == "BadParameter"


@pytest.mark.parametrize("case", CASES["together"], ids=str)
def test_parameters_must_suit_each_other_and_the_run(case):
    kind, message = (case["method"], case["objective"]), ""
    try:
        check_together(parse(case["given"], *kind), *kind, case["ranks"])
    except Failure as failure:
        message = str(failure)
    assert message == case["message"]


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


def test_the_rules_in_parameters_json_are_the_only_ones(monkeypatch):
    monkeypatch.setitem(RULES, "batchSize", RULES["batchSize"] | {"default": 5, "most": 6})
    assert parse({}, "lora", "sft").batchSize == 5
    with pytest.raises(Failure, match="from 1 to 6"):
        parse({"batchSize": "7"}, "lora", "sft")
    assert set(Parameters.__annotations__) == set(RULES)


def test_every_default_is_allowed_and_has_its_fields_type():
    defaults = parse({}, "lora", "sft")
    for name in RULES:
        value = convert(name, str(getattr(defaults, name)))
        assert (value, type(value)) == (getattr(defaults, name), defaults.__annotations__[name]), name
