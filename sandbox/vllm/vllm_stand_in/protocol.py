"""The bodies of requests, with vLLM's defaults and limits. Like vLLM, it ignores unknown fields."""

from typing import Annotated, Any, Self

from jinja2 import TemplateError
from pydantic import BaseModel, ConfigDict, Field, model_validator

from vllm_stand_in.errors import Refusal, lacks

# vLLM implements these fields and the stand-in does not. They are refused, since ignoring them would mislead.
NOT_IMPLEMENTED = (
    "allowed_token_ids",
    "bad_words",
    "echo",
    "logit_bias",
    "min_tokens",
    "prompt_logprobs",
    "return_token_ids",
    "structured_outputs",
    "truncate_prompt_tokens",
    "use_beam_search",
)
StopString = Annotated[str, Field(min_length=1)]


class StreamOptions(BaseModel):
    include_usage: bool | None = False
    continuous_usage_stats: bool | None = False


class Request(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    model: str | None = None
    n: int | None = Field(1, ge=1)
    max_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)
    top_k: int | None = Field(None, ge=-1)
    min_p: float | None = Field(None, ge=0, le=1)
    repetition_penalty: float | None = Field(None, gt=0)
    presence_penalty: float | None = Field(0, ge=-2, le=2)
    frequency_penalty: float | None = Field(0, ge=-2, le=2)
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    stop: StopString | list[StopString] | None = None
    stop_token_ids: list[int] | None = None
    include_stop_str_in_output: bool = False
    ignore_eos: bool = False
    skip_special_tokens: bool = True
    cache_salt: str | None = None
    stream: bool | None = False
    stream_options: StreamOptions | None = None

    @model_validator(mode="after")
    def check(self) -> Self:
        if self.stream_options and not self.stream:
            raise Refusal("Stream options can only be defined when `stream=True`.", param="stream_options")
        if self.temperature == 0 and (self.n or 1) > 1:
            raise Refusal(f"n must be 1 when using greedy sampling, got {self.n}.")
        extra = self.model_extra or {}
        asked = [name for name in NOT_IMPLEMENTED if extra.get(name)]
        if extra.get("response_format") not in (None, {"type": "text"}):
            asked.append("response_format")
        if asked:
            raise lacks(asked[0])
        return self

    def stop_strings(self) -> list[str]:
        return [self.stop] if isinstance(self.stop, str) else self.stop or []


class CompletionRequest(Request):
    prompt: str | list[str] | list[int] | list[list[int]]
    max_tokens: int | None = Field(16, ge=1)
    add_special_tokens: bool = True
    # The stand-in gives only the chosen token's own.
    logprobs: int | None = Field(None, ge=0)

    def prompts(self, tokenizer: Any) -> list[list[int]]:
        given: Any = self.prompt
        several = given and isinstance(given, list) and not isinstance(given[0], int)
        options = {"add_special_tokens": self.add_special_tokens, "verbose": False}
        return [
            tokenizer.encode(prompt, **options) if isinstance(prompt, str) else prompt
            for prompt in (given if several else [given])
        ]


class Part(BaseModel):
    type: str = "text"
    text: str = ""


class Message(BaseModel):
    role: str
    content: str | list[str | Part] | None = None

    def text(self) -> str:
        if not isinstance(self.content, list):
            return self.content or ""
        parts = [Part(text=part) if isinstance(part, str) else part for part in self.content]
        if others := [part.type for part in parts if part.type != "text"]:
            raise Refusal(f"This stand-in for vLLM takes only text, and not {others[0]}.", 501, "messages")
        return "\n".join(part.text for part in parts)


class ChatRequest(Request):
    messages: list[Message] = Field(min_length=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    add_generation_prompt: bool = True
    continue_final_message: bool = False
    chat_template: str | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    logprobs: bool | None = None
    tools: list[Any] | None = None

    @model_validator(mode="after")
    def prefer_the_newer_limit(self) -> Self:
        self.max_tokens = self.max_completion_tokens or self.max_tokens
        return self

    def prompt(self, tokenizer: Any, default_variables: dict[str, Any]) -> list[int]:
        variables = default_variables | (self.chat_template_kwargs or {})
        if self.chat_template or "chat_template" in variables:
            raise Refusal("A request's own chat template is refused.", param="chat_template")
        variables |= self.model_dump(include={"add_generation_prompt", "continue_final_message"})
        messages = [{"role": message.role, "content": message.text()} for message in self.messages]
        try:
            return list(tokenizer.apply_chat_template(messages, **variables | {"tokenize": True, "return_dict": False}))
        except (TemplateError, ValueError, TypeError) as error:
            raise Refusal(str(error)) from error


class TokenizeRequest(BaseModel):
    model: str | None = None
    prompt: str | None = None


class AdapterRequest(BaseModel):
    lora_name: str
    lora_path: str = ""
    load_inplace: bool = False
