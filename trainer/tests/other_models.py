"""Tiny models with random weights, of the families that need more than a plain causal model does."""

import json
import shutil
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.integrations.mistral import convert_tekken_tokenizer

TEXT = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 16, "vocab_size": 648}
TEXT |= {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.1}
TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
QWEN_TOWER = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
DELTA_RULE = {"layer_types": ["linear_attention", "full_attention"], "linear_num_key_heads": 2}
DELTA_RULE |= {"linear_num_value_heads": 2, "linear_key_head_dim": 8, "linear_value_head_dim": 8}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
SHARED_EXPERT = {"shared_expert_intermediate_size": 32}
# The first block of these has no experts, and the second has a shared one too.
ROUTED = {"n_routed_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "n_shared_experts": 1}
ROUTED |= {"first_k_dense_replace": 1, "n_group": 1, "topk_group": 1}
LATENT_ATTENTION = {"q_lora_rank": 16, "kv_lora_rank": 16, "qk_rope_head_dim": 16, "qk_nope_head_dim": 16}
LATENT_ATTENTION |= {"v_head_dim": 16, "num_key_value_heads": 2}
MIXTURES: dict[str, dict[str, Any]] = {
    "qwen3_moe": EXPERTS,
    "mixtral": {"num_local_experts": 4},
    "olmoe": {"num_experts": 4, "num_experts_per_tok": 2},
    "qwen2_moe": EXPERTS | SHARED_EXPERT,
    "qwen3_next": EXPERTS | SHARED_EXPERT | DELTA_RULE,
    "glm4_moe": ROUTED,
    "deepseek_v3": ROUTED | LATENT_ATTENTION,
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 2},
    "granitemoe": {"num_local_experts": 4},
    "phimoe": {"num_local_experts": 4},
}
MULTIMODAL: dict[str, tuple[str, dict[str, Any]]] = {
    "qwen3_5": ("Qwen3_5ForConditionalGeneration", {"text_config": TEXT | DELTA_RULE, "vision_config": QWEN_TOWER}),
    "qwen3_5_moe": (
        "Qwen3_5MoeForConditionalGeneration",
        {"text_config": TEXT | DELTA_RULE | EXPERTS | SHARED_EXPERT, "vision_config": QWEN_TOWER},
    ),
    "llama4": (
        "Llama4ForConditionalGeneration",
        {
            "text_config": TEXT | {"num_local_experts": 4, "intermediate_size_mlp": 64},
            "vision_config": TOWER
            | {"image_size": 28, "vision_output_dim": 16, "projector_input_dim": 16, "projector_output_dim": 16},
        },
    ),
    "gemma3": (
        "Gemma3ForConditionalGeneration",
        {"text_config": TEXT, "vision_config": TOWER | {"image_size": 32}, "mm_tokens_per_image": 4},
    ),
    "gemma4": (
        "Gemma4ForConditionalGeneration",
        {
            "text_config": TEXT
            | {"global_head_dim": 16, "vocab_size_per_layer_input": 648, "hidden_size_per_layer_input": 8}
            | {"final_logit_softcapping": 1.0, "num_hidden_layers": 4, "num_kv_shared_layers": 2}
            | {"layer_types": ["sliding_attention", "full_attention"] * 2},
            "vision_config": TOWER | {"num_key_value_heads": 2, "head_dim": 8, "position_embedding_size": 16},
        },
    ),
}
# A short form of the template that Mistral's instruction-tuned models have.
MISTRAL_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}"
    "{{ '[INST]' + m.content + '[/INST]' if m.role == 'user' else m.content + eos_token }}{% endfor %}"
)


def with_tokenizer(folder: Path, tokenizer_from: Path) -> Path:
    for name in ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
        shutil.copy(tokenizer_from / name, folder)
    assert AutoTokenizer.from_pretrained(folder).chat_template
    return folder


def make_multimodal(folder: Path, model_type: str, tokenizer_from: Path) -> Path:
    architecture, options = MULTIMODAL[model_type]
    torch.manual_seed(0)
    getattr(transformers, architecture)(AutoConfig.for_model(model_type, **options)).save_pretrained(folder)
    return with_tokenizer(folder, tokenizer_from)


def make_mixture(folder: Path, model_type: str, tokenizer_from: Path, **sizes: Any) -> Path:
    tokens = {"pad_token_id": 0, "bos_token_id": None, "eos_token_id": 2}
    config = AutoConfig.for_model(model_type, **TEXT | MIXTURES[model_type] | tokens | sizes)
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return with_tokenizer(folder, tokenizer_from)


def make_mistral(folder: Path, tekken_alone: bool) -> Path:
    """Its tekken.json is the start of a real one. Only some of Mistral's models have transformers' files beside it."""
    tekken = json.loads((files("mistral_common") / "data" / "tekken_240718.json").read_bytes())
    tekken["vocab"] = tekken["vocab"][:1000]
    tekken["config"] |= {"num_vocab_tokens": 1000, "default_vocab_size": 1100, "default_num_special_tokens": 100}
    torch.manual_seed(0)
    config = transformers.MistralConfig(**TEXT | {"vocab_size": 1100})
    transformers.MistralForCausalLM(config).save_pretrained(folder)
    (folder / "tekken.json").write_text(json.dumps(tekken))
    if not tekken_alone:
        tokenizer = convert_tekken_tokenizer(str(folder / "tekken.json"))
        tokenizer.chat_template = MISTRAL_TEMPLATE
        tokenizer.save_pretrained(folder)
    return folder
