"""Makes a tiny Qwen3 with random weights and a chat template, with no download: tiny_model.py FOLDER [--broken]."""

import sys
from pathlib import Path

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM

SAMPLE_DATASET = Path(__file__).parents[2] / "workloads" / "my-dataset.jsonl"
CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def make_tiny_model(
    folder: Path, broken: bool = False, chat_template: str | None = CHAT_TEMPLATE, scale: int = 1
) -> Path:
    """A broken model has a weight that overflows, so its loss is not a number."""
    vocabulary = ByteLevelBPETokenizer()
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    text = [SAMPLE_DATASET.read_text()]
    vocabulary.train_from_iterator(text, vocab_size=640, special_tokens=special, show_progress=False)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=vocabulary._tokenizer, pad_token=special[0], eos_token=special[2], chat_template=chat_template
    )
    torch.manual_seed(0)
    config = Qwen3Config(
        vocab_size=len(tokenizer),
        hidden_size=64 * scale,
        intermediate_size=128 * scale,
        num_hidden_layers=1 + scale,
        num_attention_heads=2 * scale,
        num_key_value_heads=scale,
        head_dim=32,
        max_position_embeddings=512,
        tie_word_embeddings=True,
        initializer_range=0.1 / scale**0.5,
        pad_token_id=tokenizer.pad_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    model = Qwen3ForCausalLM(config)
    if broken:
        model.model.norm.weight.data.fill_(3e38)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


if __name__ == "__main__":
    make_tiny_model(Path(sys.argv[1]), broken="--broken" in sys.argv[2:])
