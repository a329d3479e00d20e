"""Turns rows into tokens as the server will see them, and marks which of them are to be learnt."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from datasets import Dataset
from jinja2 import TemplateError

from trainer.dataset import Rows
from trainer.parameters import Parameters
from trainer.report import Failure
from trainer.rows import Message, Row, Turns, as_messages
from trainer.tokenizer import encode_chat, load_tokenizer, writes_chats

NOT_LEARNT = -100
Example = dict[str, list[int]]


@dataclass
class Examples:
    train: Any
    held_out: Any

    def lengths(self) -> list[int]:
        return [length for part in (self.train, self.held_out) if part for length in part["length"][:]]


def shared_length(first: list[int], second: list[int]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def length(example: Example) -> int:
    if "input_ids" in example:
        return len(example["input_ids"])
    return len(example["prompt_ids"]) + max(len(example["chosen_ids"]), len(example["rejected_ids"]))


def cut(example: Example, limit: int) -> Example | None:
    """Returns None if nothing to learn would be left."""
    if "input_ids" in example:
        example = {name: ids[:limit] for name, ids in example.items()}
        return example if any(label != NOT_LEARNT for label in example["labels"][1:]) else None
    room = limit - len(example["prompt_ids"])
    return example | {name: example[name][:room] for name in ("chosen_ids", "rejected_ids")} if room > 0 else None


class Encoder:
    def __init__(self, model: str, config: Any, parameters: Parameters) -> None:
        self.tokenizer = load_tokenizer(model)
        self.chat = writes_chats(self.tokenizer) and parameters.chatTemplate == "auto"
        self.long_rows = parameters.longRows
        self.context = getattr(config.get_text_config(), "max_position_embeddings", None) or parameters.maxLength
        self.limit = min(parameters.maxLength, self.context)

    def plain(self, text: str, finished: bool = True) -> list[int]:
        ids: list[int] = self.tokenizer.encode(text, verbose=False)
        end = [self.tokenizer.eos_token_id]
        return ids + end if finished and ids[-1:] != end else ids

    def templated(self, messages: list[Message], finished: bool = True) -> list[int]:
        return encode_chat(self.tokenizer, messages, finished)

    def conversation(self, prompt: Turns, answer: Turns) -> tuple[list[Message], int]:
        """Returns the messages, and the index at which the answer starts."""
        if not self.chat:
            raise ValueError(
                "messages need a chat template, and the model has none or chatTemplate is false; use an "
                "instruction-tuned baseModel, or rows of plain text"
            )
        opening, rest = as_messages(prompt, "user") if prompt else [], as_messages(answer, "assistant")
        # Many preference datasets repeat the prompt at the start of each answer.
        if rest[: len(opening)] == opening:
            return rest, len(opening)
        return opening + rest, len(opening)

    def joined(self, prompt: Turns, answer: Turns) -> str | None:
        """Returns the row as plain text, or None if it goes through the chat template."""
        if not isinstance(prompt, str) or not isinstance(answer, str) or (prompt and self.chat):
            return None
        touching = prompt and not prompt[-1].isspace() and not answer[0].isspace()
        return prompt + ("\n" if touching else "") + answer

    def supervised(self, prompt: Turns, answer: Turns) -> Iterator[Example]:
        if text := self.joined(prompt, answer):
            ids = self.plain(text)
            start = shared_length(ids, self.plain(str(prompt), finished=False))
            yield {"input_ids": ids, "labels": [NOT_LEARNT] * start + ids[start:]}
            return
        messages, first = self.conversation(prompt, answer)
        earlier: list[int] = []
        labels: list[int] = []
        for turn in range(max(first, 1), len(messages)):
            if messages[turn]["role"] != "assistant":
                continue
            ids = self.templated(messages[: turn + 1])
            # Some templates, Qwen3's among them, write an answer differently once another turn follows it.
            if ids[: len(earlier)] != earlier:
                yield {"input_ids": earlier, "labels": labels}
                labels = []
            start = max(shared_length(ids, self.templated(messages[:turn], finished=False)), len(labels))
            earlier, labels = ids, labels + [NOT_LEARNT] * (start - len(labels)) + ids[start:]
        if not earlier:
            raise ValueError("nothing comes before the assistant's answer; add the user's message")
        yield {"input_ids": earlier, "labels": labels}

    def preference(self, row: Row) -> Example:
        prompt, sides = row.get("prompt", ""), []
        for answer in (row["chosen"], row["rejected"]):
            text = self.joined(prompt, answer)
            sides.append(self.plain(text) if text else self.templated(self.conversation(prompt, answer)[0]))
        chosen, rejected = sides
        # What the two share cancels out of DPO's loss, so all of it can count as prompt.
        start = shared_length(chosen[:-1], rejected[:-1])
        if not start:
            raise ValueError("there is no prompt, and chosen and rejected do not start alike; add a prompt column")
        return {"prompt_ids": chosen[:start], "chosen_ids": chosen[start:], "rejected_ids": rejected[start:]}

    def examples(self, where: str, row: Row) -> list[Example]:
        try:
            if "chosen" in row:
                return [self.preference(row)]
            answer = row.get("completion") or row.get("messages") or row["text"]
            return list(self.supervised(row.get("prompt", ""), answer))
        except TemplateError as error:
            raise Failure("BadDataset", f"{where}: the model's chat template refuses this row: {error}") from error
        except ValueError as error:
            raise Failure("BadDataset", f"{where}: {error}") from error

    def encode(self, rows: Rows) -> Examples:
        too_long: list[tuple[int, str]] = []
        parts, dropped = [], 0
        for part in (rows.train, rows.held_out):
            columns = defaultdict(list)
            for where, row in part:
                examples = self.examples(where, row)
                if (longest := max(map(length, examples))) > self.limit:
                    too_long.append((longest, where))
                    shortened = (cut(example, self.limit) for example in examples if self.long_rows == "cut")
                    examples = [example for example in shortened if example]
                    dropped += not examples
                for example in examples:
                    columns["length"].append(length(example))
                    for name, ids in example.items():
                        columns[name].append(np.array(ids, dtype=np.int32))
            parts.append(Dataset.from_dict(columns) if columns else None)
        if too_long:
            longest, where = max(too_long)
            bound = "maxLength" if self.limit < self.context else "the model's context"
            problem = f"{len(too_long)} row(s) exceed {bound} of {self.limit} tokens ({where} has {longest})"
            remedy = f"raise maxLength to {longest}" if longest <= self.context else "shorten them"
            if self.long_rows == "refuse":
                raise Failure("BadDataset", f"{problem}; {remedy}, or set longRows to cut or drop")
            if not parts[0]:
                raise Failure("BadDataset", f"{problem}, which leaves nothing to learn; {remedy}")
            rows.note(f"{problem}: {len(too_long) - dropped} cut and {dropped} dropped")
        return Examples(*parts)
