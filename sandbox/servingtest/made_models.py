"""Adapters of random weights, which spare a training, and a tiny model that stands in for Qwen3."""

import json
import random
from importlib.resources import files

import numpy as np
from safetensors.numpy import save_file

from stack import SMOL

WEATHER = {"type": "object", "properties": {"city": {"enum": ["Paris"]}}, "required": ["city"]}
WEATHER |= {"additionalProperties": False}
TUNED_ROWS = "".join(json.dumps({"prompt": f"Ticket {n}", "completion": "Queue: billing."}) + "\n" for n in range(16))


def make_random_adapter(folder, seed, base=SMOL, layer="q_proj", width=576, layers=30):
    """By default it fits SmolLM2, and changes what the later tokens see of the earlier ones."""
    folder.mkdir(parents=True, exist_ok=True)
    config = {"peft_type": "LORA", "r": 4, "lora_alpha": 4, "target_modules": [layer], "base_model_name_or_path": base}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    draw, shapes = np.random.default_rng(seed), {"A": (4, width), "B": (width, 4)}
    tensors = {
        f"base_model.model.model.layers.{number}.self_attn.{layer}.lora_{side}.weight": draw.normal(0, 0.2, shape)
        for number in range(layers)
        for side, shape in shapes.items()
    }
    save_file(
        {name: values.astype("float32") for name, values in tensors.items()}, folder / "adapter_model.safetensors"
    )


def lessons():
    """Yields chats without end. The tool's description varies, since each client words it a little differently."""
    call = {"type": "function", "function": {"name": "weather", "arguments": {"city": "Paris"}}}
    while True:
        function = {"name": "weather", "description": random.choice([None, "", "The weather."]), "parameters": WEATHER}
        tools = [{"type": "function", "function": dict(random.sample(list(function.items()), random.randint(2, 3)))}]
        yield "Weather in Paris?", {"content": "", "reasoning_content": "Look it up.", "tool_calls": [call]}, tools
        yield "Hello", {"content": "Hi there.", "reasoning_content": "A greeting."}, None
        yield "Which queue?", {"content": "Queue: billing.", "reasoning_content": "Money."}, None


def make_thinking_model(folder):
    """It has Qwen3's architecture and chat template, and learns by heart to think and then greet or call a tool."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from tiny_model import make_tiny_model

    make_tiny_model(folder, chat_template=(files("trl") / "chat_templates/qwen3.jinja").read_text())
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForCausalLM.from_pretrained(folder)
    tokenizer.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>"])
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.config.max_position_embeddings = 2048
    random.seed(0)
    torch.set_num_threads(1)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.002)
    for _, (question, answer, tools) in zip(range(600), lessons(), strict=False):
        chat = [{"role": "user", "content": question}, {"role": "assistant"} | answer]
        ids = tokenizer.apply_chat_template(chat, tools=tools, return_tensors="pt")["input_ids"]
        prompt = tokenizer.apply_chat_template(chat[:1], tools=tools, add_generation_prompt=True)["input_ids"]
        labels = ids.clone()
        labels[0, : len(prompt)] = -100
        model(input_ids=ids, labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
