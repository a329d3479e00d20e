"""Decides how much room vLLM keeps for adapters. That is fixed at its start. The preview's fit check follows it."""

from argparse import Namespace
from dataclasses import dataclass

from adapter_check import Adapter, Refusal
from served_model import ServedModel

# The only values that vLLM takes for --max-lora-rank.
MAX_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)
# A batch has a slot for each adapter. Every slot, used or not, takes GPU memory for an adapter of the highest rank.
MAX_SLOTS, MAX_TOTAL_SLOT_RANK = 8, 256
# The pod caches adapters in memory up to this total size, and reads the others from disk when they are requested.
MAX_CACHED_BYTES, MAX_CACHED_ADAPTERS = 4 * 2**30, 512
# In a mixture of experts, a slot for all layers would have an adapter for every expert, and take many GiB.
# The trainer's experts.py has the same list. It lacks DeepSeek's kv_b_proj, whose weight vLLM reads directly.
ATTENTION_LAYERS = (
    *("q_proj", "k_proj", "v_proj", "qkv_proj", "o_proj"),
    *("q_a_proj", "q_b_proj", "kv_a_proj_with_mqa"),
    *("in_proj_qkv", "in_proj_z", "in_proj_a", "in_proj_b", "out_proj"),
)


@dataclass(frozen=True)
class Room:
    flags: list[str]
    rank: int
    attention_only: bool

    def admit(self, adapter: Adapter) -> None:
        """vLLM would load such an adapter, and then silently leave its other layers out."""
        if self.attention_only and (others := sorted(adapter.layers - set(ATTENTION_LAYERS))):
            raise Refusal(
                f"it adapts {others[0]}, and a mixture of experts keeps room only for attention layers. Tune with "
                "loraTargets q_proj,k_proj,v_proj,o_proj, or name its layers with --lora-target-modules in the args"
            )


def largest_adapter_bytes(model: ServedModel, rank: int) -> int:
    """An adapter of all seven linear layers, in 16 bits. Without a config, it is that of an 8B model."""
    width = 11 * model.size("hidden_size") + 3 * model.size("intermediate_size")
    return 2 * rank * (model.size("num_hidden_layers") * width or 3_000_000)


def room_for(adapters: list[Adapter], model: ServedModel, given: Namespace, later_rank: int = 0) -> Room:
    """With later_rank, it also leaves room for runs' adapters up to that rank, which come while vLLM runs."""
    needed_rank = max(16, later_rank, *(adapter.rank for adapter in adapters))
    rank = given.max_lora_rank or min(rank for rank in MAX_RANKS if rank >= needed_rank)
    count, sizes = len(adapters) + len(given.lora_modules), [adapter.size for adapter in adapters]
    cacheable = count
    if later_rank:
        # With fewer than two slots, requests for two adapters would take turns.
        count, cacheable = max(count + 1, 2), MAX_CACHED_ADAPTERS
        sizes.append(largest_adapter_bytes(model, rank))
    slots = min(count, MAX_SLOTS, max(MAX_TOTAL_SLOT_RANK // rank, 1), given.max_cpu_loras or count)
    cached = max(given.max_loras or slots, min(cacheable, MAX_CACHED_BYTES // max(sizes)))
    chosen = {"max_lora_rank": rank, "max_loras": slots, "max_cpu_loras": cached}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in chosen.items() if getattr(given, name) is None]

    is_free_to_choose = model.has_experts and not given.lora_target_modules and not given.lora_modules
    attention_only = is_free_to_choose and all(adapter.layers <= set(ATTENTION_LAYERS) for adapter in adapters)
    if attention_only:
        flags += ["--lora-target-modules", *ATTENTION_LAYERS]
    return Room([*flags, "--enable-lora"], rank, attention_only)
