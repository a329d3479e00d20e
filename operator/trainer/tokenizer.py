"""Loads a model's tokenizer and writes chats with it, by its template or, for some of Mistral's, by their library."""

from typing import Any

from transformers import AutoTokenizer

from trainer.base_model import fetch
from trainer.report import Failure
from trainer.rows import Message


def load_tokenizer(model: str) -> Any:
    # transformers takes a file that it can't download for one that is not there, and would go on without it.
    found = {name for name in ("tokenizer.json", "tekken.json") if fetch(model, name)}
    for name in ("tokenizer_config.json", "chat_template.jinja"):
        fetch(model, name)
    if not found:
        for name in ("tokenizer.model", "vocab.json", "merges.txt"):
            fetch(model, name)
    # This picks transformers' files, and so the model's template, over tekken.json. It would spoil other tokenizers.
    options = {"fix_mistral_regex": True} if len(found) == 2 else {}
    tokenizer = AutoTokenizer.from_pretrained(model, trust_remote_code=False, **options)
    # With its files missing, transformers makes a tokenizer that knows no words.
    if not tokenizer.eos_token or not tokenizer.encode("hello", add_special_tokens=False):
        raise Failure("ModelNotFound", f"{model} has no usable tokenizer; put its tokenizer files beside it")
    if not tokenizer.pad_token:
        tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


def is_mistrals_own(tokenizer: Any) -> bool:
    # By name, since importing the class takes seconds, and a library that not every image has.
    return type(tokenizer).__name__ == "MistralCommonBackend"


def writes_chats(tokenizer: Any) -> bool:
    return is_mistrals_own(tokenizer) or bool(tokenizer.chat_template)


def encode_chat(tokenizer: Any, messages: list[Message], finished: bool) -> list[int]:
    """An unfinished chat ends where the assistant is to speak."""
    if not is_mistrals_own(tokenizer):
        text = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=not finished)
        return list(tokenizer.encode(text, add_special_tokens=False, verbose=False))

    from mistral_common.exceptions import MistralCommonException

    try:
        # It takes a last answer only as one to go on with, and so leaves off its end.
        ids = tokenizer.apply_chat_template(messages, continue_final_message=finished, return_dict=False)
    except MistralCommonException as error:
        raise ValueError(f"the model's tokenizer refuses this row: {error}") from error
    return [*ids, tokenizer.eos_token_id] if finished else list(ids)
