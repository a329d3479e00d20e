"""Supervised fine-tuning: the model learns to write each row's answer."""

from collections.abc import Iterator
from typing import Any, ClassVar

from trainer.encoder import Encoder, shared_length
from trainer.objective import Example, Objective
from trainer.parameters import Parameters
from trainer.rows import Form, Row, as_answer, as_conversation, as_text, as_turns, is_blank

# PyTorch's cross-entropy loss skips the tokens that have this label.
NOT_LEARNT = -100
# TRL computes the loss for this many tokens at a time.
LOSS_CHUNK_TOKENS = 256


class InstructionForm(Form):
    def read(self, cells: dict[str, Any]) -> Row:
        parts = ["instruction"] if is_blank(cells.get("input")) else ["instruction", "input"]
        prompt = "\n\n".join(as_text(name, cells.get(name)) for name in parts)
        return {"prompt": prompt, "completion": super().read(cells)["output"]}


class SFT(Objective):
    forms: ClassVar = {
        "text": Form({"text": as_text}, optional=()),
        "prompt": Form({"prompt": as_turns, "completion": as_answer}),
        "messages": Form({"messages": as_conversation}),
        "instruction": InstructionForm({"instruction": as_text, "output": as_text}, optional=("input", "system")),
    }

    def encode(self, encoder: Encoder, row: Row) -> Iterator[Example]:
        prompt, answer = row.get("prompt", ""), row.get("completion") or row.get("messages") or row["text"]
        if text := encoder.as_plain_text(prompt, answer):
            ids = encoder.encode_text(text)
            start = shared_length(ids, encoder.encode_text(str(prompt), finished=False))
            yield {"input_ids": ids, "labels": [NOT_LEARNT] * start + ids[start:]}
            return
        messages, first_answer = encoder.as_chat(prompt, answer)
        earlier: list[int] = []
        labels: list[int] = []
        for turn in range(max(first_answer, 1), len(messages)):
            if messages[turn]["role"] != "assistant":
                continue
            ids = encoder.encode_chat(messages[: turn + 1])
            # Some templates, such as Qwen3's, rewrite an answer once a turn follows it. It then needs its own example.
            if ids[: len(earlier)] != earlier:
                yield {"input_ids": earlier, "labels": labels}
                labels = []
            start = max(shared_length(ids, encoder.encode_chat(messages[:turn], finished=False)), len(labels))
            earlier, labels = ids, labels + [NOT_LEARNT] * (start - len(labels)) + ids[start:]
        if not earlier:
            raise ValueError("nothing comes before the assistant's answer; add the user's message")
        yield {"input_ids": earlier, "labels": labels}

    def length(self, example: Example) -> int:
        return len(example["input_ids"])

    def cut(self, example: Example, limit: int) -> Example | None:
        example = {name: ids[:limit] for name, ids in example.items()}
        return example if any(label != NOT_LEARNT for label in example["labels"][1:]) else None

    def loss_bytes(self, tokens: int, vocabulary: int, width: int) -> int:
        return vocabulary * (16 * LOSS_CHUNK_TOKENS + 4 * width)

    def trl_setup(self, parameters: Parameters, options: dict[str, Any]) -> tuple[Any, Any]:
        from trl import SFTConfig, SFTTrainer

        return SFTTrainer, SFTConfig(**options)
