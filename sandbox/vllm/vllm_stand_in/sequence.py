"""One answer, made a token at a time."""

from random import getrandbits
from typing import Any

import torch
from transformers import MinPLogitsWarper, RepetitionPenaltyLogitsProcessor, TopKLogitsWarper, TopPLogitsWarper

from vllm_stand_in.errors import Refusal
from vllm_stand_in.model import Model
from vllm_stand_in.protocol import Request

# Some tokenizers decode a text's first token differently, so this many prompt tokens are put before the answer.
LEAD_IN_TOKENS = 5
# vLLM treats a lower temperature as 0, and then always picks the likeliest token.
MIN_TEMPERATURE = 1e-5


def check_prompt(prompt: list[int], max_tokens: int | None, model: Model) -> None:
    if not prompt:
        raise Refusal("The decoder prompt cannot be empty", param="prompt")
    vocabulary = model.network.config.get_text_config().vocab_size
    if unknown := [token for token in prompt if not 0 <= token < vocabulary]:
        raise Refusal(f"Token id {unknown[0]} is out of vocabulary", param="prompt")
    if len(prompt) + (max_tokens or 1) > model.max_length:
        raise Refusal(
            f"This model's maximum context length is {model.max_length} tokens. However, you requested "
            f"{max_tokens or 0} output tokens and your prompt contains {len(prompt)} input tokens.",
            param="input_tokens",
        )


class Sequence:
    def __init__(self, model: Model, request: Request, prompt: list[int], index: int) -> None:
        check_prompt(prompt, request.max_tokens, model)
        self.model = model
        self.request = request
        self.prompt = prompt
        self.index = index
        self.limit = min(request.max_tokens or model.max_length, model.max_length - len(prompt), model.max_new_tokens)
        self.sampling = model.sampling | request.model_dump(include=set(model.sampling), exclude_none=True)
        self.random = torch.Generator().manual_seed(getrandbits(63) if request.seed is None else request.seed + index)
        self.cache: Any = None
        self.cached_tokens = 0
        self.logprobs: list[float] = []
        self.tokens: list[int] = []
        self.text = ""
        self.sent = 0
        self.finish_reason: str | None = None
        self.stop_reason: str | int | None = None

    def advance(self, adapter_name: str | None) -> None:
        key = (adapter_name, self.request.cache_salt)
        if not self.tokens:
            self.cached_tokens, self.cache = self.model.prefixes.find(key, self.prompt)
        with torch.no_grad():
            unseen = torch.tensor([self.tokens[-1:] or self.prompt[self.cached_tokens :]])
            output = self.model.network(input_ids=unseen, past_key_values=self.cache, use_cache=True, logits_to_keep=1)
        self.cache = output.past_key_values
        if not self.tokens:
            self.model.prefixes.keep(key, self.prompt, self.cache)
        logprobs = output.logits[0, -1].log_softmax(-1)
        token = self.choose(output.logits[:, -1])
        self.logprobs.append(float(logprobs[token]))
        self.tokens.append(token)
        if token in self.model.end_tokens and not self.request.ignore_eos:
            self.finish_reason = "stop"
        elif token in (self.request.stop_token_ids or []):
            self.finish_reason, self.stop_reason = "stop", token
        else:
            self.text = self.decode()
            self.finish_reason = "length" if len(self.tokens) == self.limit else None
            self.cut_at_stop_string()

    def choose(self, scores: Any) -> int:
        seen, sampling = torch.tensor([self.prompt + self.tokens]), self.sampling
        scores = RepetitionPenaltyLogitsProcessor(float(sampling["repetition_penalty"]))(seen, scores)
        counts = torch.bincount(seen[0, len(self.prompt) :], minlength=scores.shape[-1])
        scores -= (self.request.frequency_penalty or 0) * counts + (self.request.presence_penalty or 0) * (counts > 0)
        if sampling["temperature"] < MIN_TEMPERATURE:
            return int(scores.argmax())
        scores = MinPLogitsWarper(sampling["min_p"])(seen, scores / sampling["temperature"])
        if sampling["top_k"] > 0:
            scores = TopKLogitsWarper(sampling["top_k"])(seen, scores)
        if sampling["top_p"] < 1:
            scores = TopPLogitsWarper(sampling["top_p"])(seen, scores)
        return int(torch.multinomial(scores.softmax(-1), 1, generator=self.random))

    def decode(self) -> str:
        lead_in = self.prompt[-LEAD_IN_TOKENS:]
        before, whole = (
            self.model.tokenizer.decode(tokens, skip_special_tokens=self.request.skip_special_tokens)
            for tokens in (lead_in, lead_in + self.tokens)
        )
        # A trailing U+FFFD is a character whose remaining bytes will come with the next token.
        return str(whole[len(before) :].rstrip("\ufffd"))

    def cut_at_stop_string(self) -> None:
        if found := [(self.text.index(stop), stop) for stop in self.request.stop_strings() if stop in self.text]:
            start, stop = min(found)
            self.text = self.text[:start] + (stop if self.request.include_stop_str_in_output else "")
            self.finish_reason, self.stop_reason = "stop", stop

    def take_new_text(self) -> str:
        """Returns the text that has not been sent yet, except for an ending that could begin a stop string."""
        held = 0 if self.finish_reason else max(map(len, self.request.stop_strings()), default=1) - 1
        start, self.sent = self.sent, max(self.sent, len(self.text) - held)
        return self.text[start : self.sent]
