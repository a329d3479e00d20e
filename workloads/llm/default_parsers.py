"""Chooses the parsers that turn a model's text into tool calls and reasoning. docs/reference/gateway.md has the table.

One architecture has several formats: Qwen3, Qwen3-Coder and Qwen3-Instruct share a config, and SmolLM2 has Llama's.
So the chat template decides, since it shows the format that the model was taught.
"""

import re

from served_model import ServedModel

# vLLM makes a forced call follow this parser's format, which any model can then write.
PARSER_FOR_FORCED_CALLS = "hermes"
THINKS_ONLY_IF_ASKED = re.compile(r"enable_thinking is defined and enable_thinking( is true)?\s*-?%")


def tool_parser(model: ServedModel) -> str | None:
    """Returns the parser for the calls that the model makes of its own accord, if one is known."""
    template = model.chat_template
    if model.type == "gpt_oss":
        return "openai"
    if model.type.startswith("gemma4"):
        return "gemma4"
    if model.has_tekken or "[TOOL_CALLS]" in template:
        return "mistral"
    # This parser fails every request if the tokenizer lacks that token. The quotes tell it from a word in the template.
    if model.type in ("llama", "mllama") and "ipython" in template and '"<|python_tag|>"' in model.tokenizer_config:
        return "llama3_json"
    if "<tool_call>" in template and "<function=" in template:
        return "qwen3_xml"
    if "<tool_call>" in template and "<arg_key>" not in template:
        return "hermes"
    return None


def reasoning_flags(model: ServedModel) -> list[str]:
    """vLLM chooses gpt-oss's parser itself."""
    if model.type.startswith("gemma4"):
        return ["--reasoning-parser=gemma4"]
    # Qwen3's parser takes all text for reasoning until </think> comes. So it is only for a model that thinks.
    start_of_answer = model.chat_template.rpartition("add_generation_prompt")[2]
    if not model.type.startswith("qwen3") or "<think>" not in start_of_answer:
        return []
    if THINKS_ONLY_IF_ASKED.search(start_of_answer):
        # The parser does not look at the prompt, and must be told that the thought is already over.
        return ["--reasoning-parser=qwen3", '--default-chat-template-kwargs={"enable_thinking": false}']
    return ["--reasoning-parser=qwen3"]


def parser_flags(model: ServedModel) -> list[str]:
    if model.is_pooling or not (model.config or model.has_tekken):
        return []
    tools = ["--enable-auto-tool-choice", f"--tool-call-parser={tool_parser(model) or PARSER_FOR_FORCED_CALLS}"]
    return tools + reasoning_flags(model)
