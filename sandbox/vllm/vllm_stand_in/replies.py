"""The JSON of OpenAI's chat and completion responses, either whole or as the chunks of a stream."""

import time
import uuid
from typing import Any

from vllm_stand_in.sequence import Sequence

Body = dict[str, Any]


def usage(sequences: list[Sequence], answers_per_prompt: int = 1) -> Body:
    read = sum(len(sequence.prompt) for sequence in sequences) // answers_per_prompt
    written = sum(len(sequence.tokens) for sequence in sequences)
    return {"usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}}


def reasoning_and_content(text: str) -> tuple[str, str]:
    """Like vLLM's parser qwen3, it takes everything for reasoning until </think> comes."""
    reasoning, _, content = text.removeprefix("<think>").partition("</think>")
    return reasoning, content


class Reply:
    def __init__(self, model_name: str, sequences: list[Sequence], chat: bool, parts_reasoning: bool) -> None:
        self.sequences = sequences
        self.chat = chat
        self.parts_reasoning = parts_reasoning
        prefix = "chatcmpl" if chat else "cmpl"
        self.heading = {"id": f"{prefix}-{uuid.uuid4().hex}", "created": int(time.time()), "model": model_name}

    def message(self, sequence: Sequence, text: str) -> Body:
        """The text is all of the answer, or the part of a stream that has just been taken."""
        if not self.parts_reasoning:
            return {"content": text}
        end = sequence.sent or len(text)
        now, before = (reasoning_and_content(sequence.text[:stop]) for stop in (end, end - len(text)))
        return {"reasoning": now[0][len(before[0]) :] or None, "content": now[1][len(before[1]) :] or None}

    def choice(self, sequence: Sequence, text: str, key: str, **role: str) -> Body:
        """A chat puts its text under `key`, which is "message" in a whole response and "delta" in a chunk."""
        content = {key: role | self.message(sequence, text)} if self.chat else {"text": text}
        ending = {"finish_reason": sequence.finish_reason, "stop_reason": sequence.stop_reason}
        wants_logprobs = not self.chat and getattr(sequence.request, "logprobs", None) is not None
        logprobs = {"token_logprobs": sequence.logprobs[-1 if key == "delta" else 0 :]} if wants_logprobs else None
        return {"index": sequence.index, **content, "logprobs": logprobs, **ending}

    def whole(self) -> Body:
        choices = [self.choice(sequence, sequence.text, "message", role="assistant") for sequence in self.sequences]
        return self.heading | {"object": "chat.completion" if self.chat else "text_completion", "choices": choices}

    def chunk(self, *choices: Body) -> Body:
        kind = "chat.completion.chunk" if self.chat else "text_completion"
        return self.heading | {"object": kind, "choices": choices}
