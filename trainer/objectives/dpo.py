"""Direct preference optimization: the model learns to prefer each row's chosen answer to its rejected one."""

from typing import Any

from trainer.data.rows import Row
from trainer.model.encoder import Encoder, shared_length
from trainer.objectives.objective import Example, Objective
from trainer.parameters import Parameters
from trainer.settings import Settings


class DPO(Objective):
    sequences_per_example = 2
    needs_reference_model = True

    def encode(self, encoder: Encoder, row: Row) -> list[Example]:
        prompt, tools = row.get("prompt", ""), row.get("tools")
        chosen, rejected = (encoder.encode_exchange(prompt, row[side], tools)[0] for side in ("chosen", "rejected"))
        # The tokens that both sides start with cancel out of DPO's loss, so all of them can count as the prompt.
        start = shared_length(chosen[:-1], rejected[:-1])
        if not start:
            raise ValueError("there is no prompt, and chosen and rejected do not start alike; add a prompt column")
        return [{"prompt_ids": chosen[:start], "chosen_ids": chosen[start:], "rejected_ids": rejected[start:]}]

    def length(self, example: Example) -> int:
        return len(example["prompt_ids"]) + max(len(example["chosen_ids"]), len(example["rejected_ids"]))

    def cut(self, example: Example, limit: int) -> Example | None:
        left = limit - len(example["prompt_ids"])
        return example | {name: example[name][:left] for name in ("chosen_ids", "rejected_ids")} if left > 0 else None

    def loss_bytes(self, tokens: int, vocabulary: int, width: int) -> int:
        return vocabulary * 16 * tokens

    def trl_setup(self, settings: Settings, parameters: Parameters, options: dict[str, Any]) -> tuple[Any, Any]:
        from trl import DPOConfig, DPOTrainer

        from trainer.objectives.prepared import with_prepared_data

        return with_prepared_data(DPOTrainer), DPOConfig(beta=parameters.dpoBeta, **options)
