"""Direct preference optimization: the model learns to prefer each row's chosen answer to its rejected one."""

from typing import Any, ClassVar

from trainer.encoder import Encoder, shared_length
from trainer.objective import Example, Objective
from trainer.parameters import Parameters
from trainer.rows import Form, Row, as_answer, as_turns


class PreferenceForm(Form):
    def read(self, cells: dict[str, Any]) -> Row:
        prompt = {"prompt": as_turns("prompt", cells["prompt"])} if "prompt" in cells else {}
        return prompt | super().read(cells)


class DPO(Objective):
    forms: ClassVar = {"preference": PreferenceForm({"chosen": as_answer, "rejected": as_answer}, ("prompt", "system"))}
    sequences_per_example = 2
    needs_reference_model = True

    def encode(self, encoder: Encoder, row: Row) -> list[Example]:
        prompt, sides = row.get("prompt", ""), []
        for answer in (row["chosen"], row["rejected"]):
            text = encoder.as_plain_text(prompt, answer)
            sides.append(encoder.encode_text(text) if text else encoder.encode_chat(encoder.as_chat(prompt, answer)[0]))
        chosen, rejected = sides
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

    def trl_setup(self, parameters: Parameters, options: dict[str, Any]) -> tuple[Any, Any]:
        from trl import DPOConfig, DPOTrainer

        return DPOTrainer, DPOConfig(beta=parameters.dpoBeta, **options)
