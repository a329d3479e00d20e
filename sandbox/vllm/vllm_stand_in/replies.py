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


class Reply:
    def __init__(self, model_name: str, sequences: list[Sequence], chat: bool) -> None:
        self.sequences = sequences
        self.chat = chat
        prefix = "chatcmpl" if chat else "cmpl"
        self.heading = {"id": f"{prefix}-{uuid.uuid4().hex}", "created": int(time.time()), "model": model_name}

    def choice(self, sequence: Sequence, text: str, key: str, **role: str) -> Body:
        """A chat puts its text under `key`, which is "message" in a whole response and "delta" in a chunk."""
        content = {key: {**role, "content": text}} if self.chat else {"text": text}
        ending = {"finish_reason": sequence.finish_reason, "stop_reason": sequence.stop_reason}
        return {"index": sequence.index, **content, "logprobs": None, **ending}

    def whole(self) -> Body:
        choices = [self.choice(sequence, sequence.text, "message", role="assistant") for sequence in self.sequences]
        return self.heading | {"object": "chat.completion" if self.chat else "text_completion", "choices": choices}

    def chunk(self, *choices: Body) -> Body:
        kind = "chat.completion.chunk" if self.chat else "text_completion"
        return self.heading | {"object": kind, "choices": choices}
