"""Exits 0 if a saved adapter loads and changes its base model's answer: adapter_effect.py ADAPTER_FOLDER."""

import json
import sys

import torch
from peft import AutoPeftModelForCausalLM
from transformers import AutoTokenizer

QUESTION = "Route this ticket: You charged my card three times this month."


def answers(folder):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoPeftModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    messages = [{"role": "user", "content": QUESTION}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")

    def answer():
        output = model.generate(**prompt, max_new_tokens=16, do_sample=False)
        return tokenizer.decode(output[0, prompt["input_ids"].shape[1] :], skip_special_tokens=True)

    tuned = answer()
    with model.disable_adapter():
        return {"base": answer(), "tuned": tuned}


if __name__ == "__main__":
    result = answers(sys.argv[1])
    print(json.dumps(result))
    sys.exit(result["base"] == result["tuned"])
