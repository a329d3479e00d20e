"""Turns text and chats into the same tokens that the LLM server will make of them."""

from typing import Any

from jinja2 import TemplateError

from trainer.base_model import fetch, load_config
from trainer.parameters import Parameters
from trainer.report import Failure
from trainer.rows import Message, Turns, as_messages


def shared_length(first: list[int], second: list[int]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def load_tokenizer(model: str) -> Any:
    from transformers import AutoTokenizer

    # transformers treats a failed download as a missing file and carries on. Fetching first raises the error instead.
    found = {name for name in ("tokenizer.json", "tekken.json") if fetch(model, name)}
    for name in ("tokenizer_config.json", "chat_template.jinja"):
        fetch(model, name)
    if not found:
        for name in ("tokenizer.model", "vocab.json", "merges.txt"):
            fetch(model, name)
    # This option prefers tokenizer.json and the chat template to Mistral's tekken.json. It breaks other tokenizers.
    options = {"fix_mistral_regex": True} if len(found) == 2 else {}
    tokenizer = AutoTokenizer.from_pretrained(model, trust_remote_code=False, **options)
    # When the files are missing, transformers raises no error, but returns a tokenizer with an empty vocabulary.
    if not tokenizer.eos_token or not tokenizer.encode("hello", add_special_tokens=False):
        raise Failure("ModelNotFound", f"{model} has no usable tokenizer; put its tokenizer files beside it")
    if not tokenizer.pad_token:
        tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


class Encoder:
    def __init__(self, model: str, parameters: Parameters) -> None:
        self.config = load_config(model)
        self.tokenizer = load_tokenizer(model)
        # The class is recognised by name, because importing it takes seconds and a library that some images lack.
        self.uses_mistral_common = type(self.tokenizer).__name__ == "MistralCommonBackend"
        self.chat = bool(self.uses_mistral_common or self.tokenizer.chat_template) and parameters.chatTemplate == "auto"
        self.long_rows = parameters.longRows
        self.context = getattr(self.config.get_text_config(), "max_position_embeddings", None) or parameters.maxLength
        self.limit = min(parameters.maxLength, self.context)

    def as_chat(self, prompt: Turns, answer: Turns) -> tuple[list[Message], int]:
        """Returns the messages, and the index at which the answer starts."""
        if not self.chat:
            raise ValueError(
                "messages need a chat template, and the model has none or chatTemplate is false; use an "
                "instruction-tuned baseModel, or rows of plain text"
            )
        opening, rest = as_messages(prompt, "user") if prompt else [], as_messages(answer, "assistant")
        # Many preference datasets repeat the prompt at the start of each answer.
        messages = rest if rest[: len(opening)] == opening else opening + rest
        return messages, len(opening)

    def as_plain_text(self, prompt: Turns, answer: Turns) -> str | None:
        """Returns the row as plain text, or None if it goes through the chat template."""
        if not isinstance(prompt, str) or not isinstance(answer, str) or (prompt and self.chat):
            return None
        needs_separator = prompt and not prompt[-1].isspace() and not answer[0].isspace()
        return prompt + ("\n" if needs_separator else "") + answer

    def encode_text(self, text: str, finished: bool = True) -> list[int]:
        ids: list[int] = self.tokenizer.encode(text, verbose=False)
        end = [self.tokenizer.eos_token_id]
        return ids + end if finished and ids[-1:] != end else ids

    def encode_chat(self, messages: list[Message], finished: bool = True) -> list[int]:
        """A chat that is not finished ends with the tokens that prompt the assistant to answer."""
        if not self.uses_mistral_common:
            try:
                text = self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=not finished)
            except TemplateError as error:
                raise ValueError(f"the model's chat template refuses this row: {error}") from error
            return list(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

        from mistral_common.exceptions import MistralCommonException

        try:
            # mistral-common accepts a final answer only as text to continue, and so omits the end token.
            ids = self.tokenizer.apply_chat_template(messages, continue_final_message=finished, return_dict=False)
        except MistralCommonException as error:
            raise ValueError(f"the model's tokenizer refuses this row: {error}") from error
        return [*ids, self.tokenizer.eos_token_id] if finished else list(ids)
