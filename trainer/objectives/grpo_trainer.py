"""TRL's GRPO trainer, made to draw answers from our tokens and to stop them where the LLM server would."""

import json
from typing import Any

from trl import GRPOTrainer

from trainer.objectives.batches import RepeatedSteps
from trainer.objectives.prepared import PreparedDataMixin


class PreparedGRPOTrainer(PreparedDataMixin, GRPOTrainer):
    def _get_train_sampler(self, *_: Any) -> Any:
        answers, passes = self.num_generations, self.args.steps_per_generation
        rows_per_step = self.args.generation_batch_size // answers
        return RepeatedSteps(len(self.lengths), rows_per_step, answers, passes, self.args.seed, self.current_epoch)

    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> Any:
        self.prompt_ids = [example["prompt_ids"] for example in inputs]
        rows = [json.loads(example["for_rewards"]) for example in inputs]
        # TRL takes the names of the columns from the first row.
        blank = {name: None for row in rows for name in row}
        return super()._generate_and_score_completions([blank | row for row in rows])

    def _tokenize_prompts(self, _prompts: list[Any]) -> tuple[list[list[int]], None, dict[str, Any]]:
        return self.prompt_ids, None, {}

    def _generate_single_turn(self, *args: Any) -> tuple[list[list[int]], None]:
        # TRL knows only the tokenizer's end token, and many models end a turn with another.
        stops = self.encoder.stop_tokens
        self.generation_config.eos_token_id = self.generation_kwargs["eos_token_id"] = sorted(stops)
        answers, _ = super()._generate_single_turn(*args)
        ends = (next((place for place, token in enumerate(ids) if token in stops), len(ids)) for ids in answers)
        return [ids[: end + 1] for ids, end in zip(answers, ends, strict=True)], None
