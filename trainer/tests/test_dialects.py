"""Files that were made for other services give the same rows as the trainer's own forms."""

import csv
import io
import json

import pyarrow
import pyarrow.parquet
import pytest

from test_meaning import QA, TALK, WITH_REASONING, chat, read, rows_in
from test_tokens import encoder_for
from trainer.data.dataset import read_path
from trainer.objectives import dpo
from trainer.parameters import parse
from trainer.report import Failure


def gemini(role, *parts):
    return {"role": role, "parts": [{"text": part} if isinstance(part, str) else part for part in parts]}


def blocks(role, *parts):
    return {"role": role, "content": gemini(role, *parts)["parts"]}


SCHEMA = {"type": "object", "properties": {"type": {"type": "string", "enum": ["ROAD"]}, "size": {"type": "integer"}}}
GOOGLE_SCHEMA = {
    "type": "OBJECT",
    "properties": {"type": {"type": "STRING", "enum": ["ROAD"]}, "size": {"type": "INTEGER"}},
}
STOCK, ARGUMENTS = {"name": "stock", "description": "Counts"}, {"size": 28}
TOOLS = [{"type": "function", "function": STOCK | {"parameters": SCHEMA}}]
CALL = {"type": "function", "function": {"name": "stock", "arguments": ARGUMENTS}}
WITH_SYSTEM = {"messages": chat("system: S") + TALK}
PREFERENCE = {
    "prompt": chat("system: S", "user: Q"),
    "chosen": chat("assistant: Good"),
    "rejected": chat("assistant: Bad"),
}


def with_calls(call, result, said=""):
    messages = [
        TALK[0],
        {"role": "assistant", "content": said, "tool_calls": [call]},
        {"role": "tool", "content": '{"left": 3}'} | result,
        TALK[1],
    ]
    return {"messages": messages, "tools": TOOLS}


FORMS = {
    "gemini": (
        "sft",
        {"systemInstruction": gemini("system", "S"), "contents": [{"parts": [{"text": "Q"}]}, gemini("model", "A")]},
        WITH_SYSTEM,
    ),
    "gemini-thoughts": (
        "sft",
        {"contents": [gemini("user", "Q"), gemini("model", {"text": "Because", "thought": True}, "A")]},
        WITH_REASONING,
    ),
    "gemini-tools": (
        "sft",
        {
            "contents": [
                gemini("user", "Q"),
                gemini("model", {"thoughtSignature": "x", "functionCall": {"name": "stock", "args": ARGUMENTS}}),
                {"parts": [{"function_response": {"name": "stock", "response": {"left": 3}}}]},
                gemini("model", "A"),
            ],
            "tools": [{"functionDeclarations": [STOCK | {"parameters": GOOGLE_SCHEMA}]}],
            "toolConfig": {"functionCallingConfig": {"mode": "ANY"}},
        },
        with_calls(CALL, {"name": "stock"}),
    ),
    "gemini-preference": (
        "dpo",
        {
            "system_instruction": {"parts": [{"text": "S"}]},
            "contents": [gemini("user", "Q")],
            "completions": [
                {"score": 0.0, "completion": gemini("model", "Bad")},
                {"score": 1.0, "completion": gemini("model", "Good")},
            ],
        },
        PREFERENCE,
    ),
    "gemini-reinforcement": (
        "grpo",
        {"contents": [gemini("user", "Q")], "references": {"sum": "7"}},
        {"prompt": TALK[:1], "answer": "7"},
    ),
    "vertex-text": ("sft", {"input_text": "Q", "output_text": "A"}, QA),
    "bedrock": (
        "sft",
        {
            "schemaVersion": "bedrock-conversation-2024",
            "system": [{"text": "S"}, {"cachePoint": {"type": "default"}}],
            "messages": [blocks("user", "Q"), blocks("assistant", "A")],
        },
        WITH_SYSTEM,
    ),
    "bedrock-reasoning": (
        "sft",
        {
            "system": [{"text": ""}],
            "messages": [
                blocks("user", "Q"),
                blocks("assistant", {"reasoningContent": {"reasoningText": {"text": "Because"}}}, "A"),
            ],
        },
        WITH_REASONING,
    ),
    "bedrock-tools": (
        "sft",
        {
            "messages": [
                blocks("user", "Q"),
                blocks("assistant", "Wait", {"toolUse": {"toolUseId": "7", "name": "stock", "input": ARGUMENTS}}),
                blocks("user", {"toolResult": {"toolUseId": "7", "content": [{"json": {"left": 3}}]}}),
                blocks("assistant", "A"),
            ],
            "toolConfig": {"tools": [{"toolSpec": STOCK | {"inputSchema": {"json": SCHEMA}}}]},
        },
        with_calls({"id": "7"} | CALL, {"tool_call_id": "7"}, "Wait"),
    ),
    "bedrock-preference": (
        "dpo",
        {
            "system": [{"text": "S"}],
            "messages": [
                blocks("user", "Q"),
                {
                    "role": "assistant",
                    "candidates": [
                        {"content": [{"text": "Bad"}], "preferenceLabel": "non-preferred"},
                        {"content": [{"text": "Good"}], "preferenceLabel": "preferred"},
                    ],
                },
            ],
        },
        PREFERENCE,
    ),
    "anthropic-tools": (
        "sft",
        {
            "messages": [
                blocks("user", {"type": "text", "text": "Q"}),
                blocks("assistant", {"type": "tool_use", "id": "7", "name": "stock", "input": ARGUMENTS}),
                blocks("user", {"type": "tool_result", "tool_use_id": "7", "content": '{"left": 3}'}),
                blocks("assistant", {"type": "text", "text": "A"}),
            ],
            "tools": [STOCK | {"input_schema": SCHEMA}],
        },
        with_calls({"id": "7"} | CALL, {"tool_call_id": "7"}),
    ),
    "openai-chat": (
        "sft",
        {"messages": TALK, "tools": TOOLS, "parallel_tool_calls": False},
        {"messages": TALK, "tools": TOOLS},
    ),
    "openai-preference": (
        "dpo",
        {
            "input": {"messages": PREFERENCE["prompt"], "tools": TOOLS, "parallel_tool_calls": False},
            "preferred_output": PREFERENCE["chosen"],
            "non_preferred_output": PREFERENCE["rejected"],
        },
        PREFERENCE | {"tools": TOOLS},
    ),
    "openai-reinforcement": (
        "grpo",
        {"messages": TALK[:1], "reference_answer": "7", "explanation": "Three and four make seven."},
        {"prompt": TALK[:1], "answer": "7"},
    ),
    "parts-with-values": (
        "sft",
        {
            "messages": [
                blocks(role, {"type": "text", "value": text}) | {"loss_weight": weight}
                for role, text, weight in [("user", "Q", 0.0), ("assistant", "A", 0.0), ("assistant", "A", 1.0)]
            ]
        },
        {"messages": [TALK[0], TALK[1] | {"weight": 0}, TALK[1]]},
    ),
    "answers-in-one-cell": (
        "dpo",
        {"instruction": "Q", "input": "", "output": ["Good", "Bad"]},
        {"prompt": "Q", "chosen": "Good", "rejected": "Bad"},
    ),
    "whole-transcripts": (
        "dpo",
        {
            "chosen": "\n\nHuman: Q\n\nAssistant: A\n\nHuman: Q\n\nAssistant: Good\nAI: it is",
            "rejected": "\n\nHuman: Q\n\nAssistant: A\n\nHuman: Q\n\nAssistant: Bad",
        },
        {
            "chosen": [*TALK, TALK[0], {"role": "assistant", "content": "Good\nAI: it is"}],
            "rejected": [*TALK, TALK[0], *chat("assistant: Bad")],
        },
    ),
    "open-transcript": ("sft", {"prompt": "Human: Q Assistant:", "completion": " A"}, QA | {"prompt": TALK[:1]}),
}


@pytest.mark.parametrize(("objective", "written", "meant"), FORMS.values(), ids=FORMS)
def test_another_services_form_needs_no_setting_in_json_parquet_or_csv(tmp_path, objective, written, meant):
    assert rows_in(read(tmp_path, [written], objective).train) == [meant]

    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([written]), tmp_path / "a.parquet")
    assert rows_in(read_path(tmp_path / "a.parquet", objective, parse({}, "lora", objective)).train) == [meant]

    table = io.StringIO()
    cells = [cell if isinstance(cell, str) else json.dumps(cell) for cell in written.values()]
    csv.writer(table, lineterminator="\n").writerows([written, cells])
    assert rows_in(read(tmp_path, table.getvalue(), objective, "a.csv").train) == [meant]


@pytest.mark.parametrize(
    ("form", "columns"),
    [
        ("gemini", "messages=contents, system=systemInstruction"),
        ("openai-preference", "prompt=input, chosen=preferred_output, rejected=non_preferred_output"),
    ],
)
def test_naming_such_a_forms_columns_changes_nothing(tmp_path, form, columns):
    objective, written, meant = FORMS[form]
    assert rows_in(read(tmp_path, [written], objective, columns=columns).train) == [meant]


def test_a_setting_of_the_request_is_left_out_with_a_note(tmp_path):
    assert read(tmp_path, [FORMS["openai-chat"][1]]).notes == ['the column "parallel_tool_calls" is not used']


def test_a_tools_null_is_kept_and_its_result_comes_before_the_users_text(tmp_path):
    use = {"toolUse": {"toolUseId": "7", "name": "stock", "input": {"size": None}}}
    result = {"toolResult": {"toolUseId": "7", "content": [{"text": "3"}]}}
    messages = [blocks("user", "Q"), blocks("assistant", use), blocks("user", result, "And?"), blocks("assistant", "A")]
    [row] = rows_in(read(tmp_path, [{"messages": messages}]).train)
    assert row["messages"][1]["tool_calls"][0]["function"]["arguments"] == {"size": None}
    assert [(turn["role"], turn["content"]) for turn in row["messages"][2:4]] == [("tool", "3"), ("user", "And?")]


@pytest.mark.parametrize(
    ("objective", "written", "message"),
    [
        ("sft", {"contents": [gemini("user", {"fileData": {"fileUri": "a.png"}}), gemini("model", "A")]}, '"filedata"'),
        ("sft", {"messages": [blocks("user", "Q", {"image": {"format": "png"}}), TALK[1]]}, '"image"'),
        ("sft", {"messages": TALK, "tools": [{"googleSearch": {}}]}, "no function with a name"),
        ("sft", {"messages": [TALK[0], TALK[1] | {"loss_weight": 0.5}]}, 'the weight of message 2 .* is "0.5"'),
        ("sft", FORMS["bedrock-preference"][1], "objective dpo"),
        ("sft", FORMS["answers-in-one-cell"][1], "chosen .* rejected .* objective dpo"),
        ("sft", QA | {"prompt": str(TALK[:1])}, "not a list in JSON"),
        (
            "dpo",
            FORMS["gemini-preference"][1] | {"completions": [{"score": 1, "completion": gemini("model", "A")}] * 2},
            "one with the score 1 and one with 0",
        ),
    ],
)
def test_what_such_a_form_holds_and_the_trainer_cannot_learn_is_refused(tmp_path, objective, written, message):
    with pytest.raises(Failure, match=message):
        read(tmp_path, [written], objective)


@pytest.mark.parametrize(
    ("objective", "row", "given"),
    [
        ("sft", {"prompt": "Sum this up.\nUser: Q\nAssistant: A", "completion": "A"}, {}),
        ("sft", {"prompt": "User: Q\nAssistant: A", "completion": "polite"}, {}),
        ("sft", {"prompt": json.dumps(TALK), "completion": "polite"}, {}),
        ("sft", {"prompt": "Write a chat", "completion": json.dumps(TALK)}, {}),
        ("sft", {"prompt": "Question: Q\nAnswer:", "completion": " A"}, {}),
        ("dpo", {"prompt": "Write a chat", "chosen": "User: Q\nAssistant: A", "rejected": "No"}, {}),
        ("dpo", FORMS["whole-transcripts"][1], {"chatTemplate": "false"}),
    ],
)
def test_a_chat_that_is_only_quoted_stays_text(tmp_path, objective, row, given):
    assert rows_in(read(tmp_path, [row], objective, **given).train) == [row]


def test_transcripts_go_through_the_chat_template(tmp_path, tiny):
    [row] = rows_in(read(tmp_path, [FORMS["whole-transcripts"][1]], "dpo").train)
    encoder = encoder_for(tiny)
    [example] = dpo.DPO().encode(encoder, row)
    assert encoder.tokenizer.decode(example["prompt_ids"]).endswith("user\nQ<|im_end|>\n<|im_start|>assistant\n")
    assert encoder.tokenizer.decode(example["rejected_ids"]) == "Bad<|im_end|>\n"
