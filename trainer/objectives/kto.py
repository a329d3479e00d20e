"""Kahneman-Tversky optimization: the model learns from single answers that are marked as good or bad."""

from typing import Any

from trainer.data.rows import Row
from trainer.model.encoder import Encoder
from trainer.objectives.objective import Example, Objective
from trainer.parameters import Parameters
from trainer.settings import Settings


def with_mismatched_answers(batch: list[Example]) -> list[Example]:
    """KTO measures how far the model has drifted on each prompt followed by another row's answer.

    TRL pairs the rows once, and so must train on them in the file's order. Pairing each batch allows a shuffle.
    """
    longest = max(len(example["prompt_ids"]) + len(example["completion_ids"]) for example in batch)
    return [
        example | {"KL_completion_ids": batch[index - 1]["completion_ids"][: longest - len(example["prompt_ids"])]}
        for index, example in enumerate(batch)
    ]


class KTO(Objective):
    # The mismatched answers go through the model apart and with no gradient, so they count as no second sequence.
    sequences_per_example = 1
    needs_reference_model = True
    splits_batches = False

    def encode(self, encoder: Encoder, row: Row) -> list[Example]:
        if "prompt" not in row and isinstance(row["completion"], str):
            raise ValueError("there is no prompt; add a prompt column")
        ids, start = encoder.encode_exchange(row.get("prompt", ""), row["completion"], row.get("tools"))
        start = max(start, 1)
        return [{"prompt_ids": ids[:start], "completion_ids": ids[start:], "label": row["label"]}]

    def length(self, example: Example) -> int:
        return len(example["prompt_ids"]) + len(example["completion_ids"])

    def cut(self, example: Example, limit: int) -> Example | None:
        left = limit - len(example["prompt_ids"])
        return example | {"completion_ids": example["completion_ids"][:left]} if left > 0 else None

    def loss_bytes(self, tokens: int, vocabulary: int, width: int) -> int:
        # Measured. TRL holds four sets of logits at once, and works out their entropy 128 tokens at a time.
        return vocabulary * (16 * tokens + 12 * 128)

    def trl_setup(self, settings: Settings, parameters: Parameters, options: dict[str, Any]) -> tuple[Any, Any]:
        from trl import KTOConfig, KTOTrainer

        from trainer.objectives.prepared import PreparedDataMixin

        class Trainer(PreparedDataMixin, KTOTrainer):
            def __init__(self, **parts: Any) -> None:
                super().__init__(**parts)
                pad: Any = self.__dict__["data_collator"]
                self.data_collator = lambda batch: pad(with_mismatched_answers(batch))
                good = int(self.train_dataset.data["label"].to_numpy().sum())
                bad = len(self.train_dataset) - good
                # The rarer kind of row counts for more, so that good and bad weigh the same in all.
                if good and bad:
                    self.desirable_weight, self.undesirable_weight = max(bad / good, 1), max(good / bad, 1)

        return Trainer, KTOConfig(beta=parameters.ktoBeta, **options)
