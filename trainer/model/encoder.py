"""Turns text and chats into the same tokens that the LLM server will make of them."""

from functools import partial
from typing import Any

from jinja2 import TemplateError

from trainer.data.messages import Message, Turns, as_messages
from trainer.model.base_model import fetch, load_config
from trainer.model.template import Tools, for_template, require_nothing_lost
from trainer.parameters import Parameters
from trainer.report import Failure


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


def load_stop_tokens(model: str, config: Any, tokenizer: Any) -> set[int]:
    """Returns the tokens at which vLLM ends an answer."""
    from transformers import GenerationConfig

    if fetch(model, "generation_config.json"):
        listed = GenerationConfig.from_pretrained(model).eos_token_id
    else:
        listed = GenerationConfig.from_model_config(config).eos_token_id
    return {tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])} - {None}


class Encoder:
    def __init__(self, model: str, parameters: Parameters) -> None:
        self.config = load_config(model)
        self.tokenizer = load_tokenizer(model)
        # The class is recognised by name, because importing it takes seconds and a library that some images lack.
        self.uses_mistral_common = type(self.tokenizer).__name__ == "MistralCommonBackend"
        self.chat = bool(self.uses_mistral_common or self.tokenizer.chat_template) and parameters.chatTemplate == "auto"
        self.stop_tokens = load_stop_tokens(model, self.config, self.tokenizer)
        self.parameters = parameters
        self.context = getattr(self.config.get_text_config(), "max_position_embeddings", None) or parameters.maxLength
        self.limit = min(parameters.maxLength, self.context)

    def as_chat(self, prompt: Turns, answer: Turns) -> tuple[list[Message], int]:
        """Returns the messages, and the index at which the answer starts."""
        if not self.chat:
            raise ValueError(
                "messages need a chat template, and the model has none or chatTemplate is false; use an "
                "instruction-tuned baseModel, or rows of plain text. To learn a transcript as text, set chatTemplate "
                "to false"
            )
        opening, rest = as_messages(prompt, "user") if prompt else [], as_messages(answer, "assistant")
        # Many preference datasets repeat the prompt at the start of each answer.
        messages = rest if rest[: len(opening)] == opening else opening + rest
        return messages, len(opening)

    def as_plain_text(self, prompt: Turns, answer: Turns, tools: Tools) -> str | None:
        """Returns the row as plain text, or None if it goes through the chat template."""
        if not isinstance(prompt, str) or not isinstance(answer, str) or tools or (prompt and self.chat):
            return None
        needs_separator = prompt and not prompt[-1].isspace() and not answer[0].isspace()
        return prompt + ("\n" if needs_separator else "") + answer

    def with_one_start(self, ids: list[int]) -> list[int]:
        """Text that was written out with its special tokens gets a second start token from the tokenizer."""
        start = self.tokenizer.bos_token_id
        return ids[1:] if ids[:2] == [start, start] else ids

    def encode_text(self, text: str, finished: bool = True) -> list[int]:
        if text.rstrip().endswith(self.tokenizer.eos_token):
            text = text.rstrip()
        ids = self.with_one_start(self.tokenizer.encode(text, verbose=False))
        end = self.tokenizer.eos_token_id
        while ids[-1:] == [end]:
            ids.pop()
        return [*ids, end] if finished else ids

    def encode_prompt(self, messages: list[Message], tools: Tools) -> list[int]:
        """Returns the chat, followed by the tokens that prompt the assistant to answer."""
        require_nothing_lost(messages, tools, partial(self.render, finished=False))
        return self.encode_chat(messages, tools, finished=False)

    def encode_answer(self, messages: list[Message], tools: Tools) -> tuple[list[int], int]:
        """Returns the chat, and the index at which its last message starts."""
        if len(messages) < 2:
            raise ValueError("nothing comes before the assistant's answer; add the user's message")
        require_nothing_lost(messages, tools, partial(self.render, finished=True))
        ids = self.encode_chat(messages, tools, finished=True)
        start = shared_length(ids, self.encode_chat(messages[:-1], tools, finished=False))
        # A base model's template often ends a turn with a token at which the server would not stop.
        if self.stop_tokens.isdisjoint(ids[start:]):
            while self.tokenizer.decode(ids[-1:]).isspace():
                ids.pop()
            ids.append(self.tokenizer.eos_token_id)
        return ids, start

    def encode_exchange(self, prompt: Turns, answer: Turns, tools: Tools) -> tuple[list[int], int]:
        """Like encode_answer, for an objective that judges a row's last answer alone."""
        if text := self.as_plain_text(prompt, answer, tools):
            ids = self.encode_text(text)
            return ids, shared_length(ids, self.encode_text(str(prompt), finished=False))
        messages, _ = self.as_chat(prompt, answer)
        if "weight" in messages[-1]:
            raise ValueError("the last answer has a weight of 0, so there is nothing to learn; delete the row")
        return self.encode_answer(messages, tools)

    def render(self, messages: list[Message], tools: Tools, finished: bool) -> str:
        if self.uses_mistral_common:
            return str(self.tokenizer.decode(self.encode_chat(messages, tools, finished)))
        options = {"tools": tools, "tokenize": False, "add_generation_prompt": not finished}
        try:
            return str(self.tokenizer.apply_chat_template(for_template(messages), **options))
        except (TemplateError, TypeError) as error:
            raise ValueError(f"the model's chat template refuses this row: {error}") from error

    def encode_chat(self, messages: list[Message], tools: Tools, finished: bool) -> list[int]:
        if not self.uses_mistral_common:
            text = self.render(messages, tools, finished)
            return self.with_one_start(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

        from mistral_common.exceptions import MistralCommonException

        chat = [{key: value for key, value in message.items() if key != "weight"} for message in messages]
        try:
            # mistral-common accepts a final answer only as text to continue, and so omits the end token.
            ids = self.tokenizer.apply_chat_template(chat, tools, continue_final_message=finished, return_dict=False)
        except MistralCommonException as error:
            raise ValueError(f"the model's tokenizer refuses this row: {error}") from error
        return [*ids, self.tokenizer.eos_token_id] if finished else list(ids)
