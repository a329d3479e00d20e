"""The shapes of OpenAI's answers, whole and in chunks."""

import time
import uuid
from typing import Any

from vllm_stand_in.sequence import Sequence

Body = dict[str, Any]


def usage(sequences: list[Sequence], answers_per_prompt: int = 1) -> Body:
    read = sum(len(sequence.prompt) for sequence in sequences) // answers_per_prompt
    written = sum(len(sequence.tokens) for sequence in sequences)
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def choice(sequence: Sequence, content: Body) -> Body:
    ending = {"finish_reason": sequence.finish_reason, "stop_reason": sequence.stop_reason}
    return {"index": sequence.index, **content, "logprobs": None, **ending}


class CompletionReply:
    id_prefix, whole_kind, chunk_kind = "cmpl", "text_completion", "text_completion"

    def __init__(self, model_name: str) -> None:
        self.heading = {"id": f"{self.id_prefix}-{uuid.uuid4().hex}", "created": int(time.time()), "model": model_name}

    def whole(self, sequences: list[Sequence]) -> Body:
        choices = [choice(sequence, self.content(sequence.text)) for sequence in sequences]
        return self.heading | {"object": self.whole_kind, "choices": choices}

    def chunk(self, *choices: Body) -> Body:
        return self.heading | {"object": self.chunk_kind, "choices": choices}

    def opening(self, sequence: Sequence) -> list[Body]:
        return []

    def content(self, text: str) -> Body:
        return {"text": text}

    def piece(self, text: str) -> Body:
        return {"text": text}


class ChatReply(CompletionReply):
    id_prefix, whole_kind, chunk_kind = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def opening(self, sequence: Sequence) -> list[Body]:
        return [self.chunk(choice(sequence, {"delta": {"role": "assistant", "content": ""}}))]

    def content(self, text: str) -> Body:
        return {"message": {"role": "assistant", "content": text}}

    def piece(self, text: str) -> Body:
        return {"delta": {"content": text}}
