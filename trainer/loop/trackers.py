"""The trackers that a run can report to. In each, all of a run's attempts make one run."""

import os
import tempfile
import time
from importlib.util import find_spec
from typing import Any, Literal, Protocol

from trainer.parameters import Parameters
from trainer.report import Failure
from trainer.settings import Settings

Ending = Literal["FINISHED", "KILLED", "FAILED"]


class Tracker(Protocol):
    def __init__(self, settings: Settings, config: dict[str, Any], resumed: int) -> None: ...

    def log(self, step: int, figures: dict[str, float]) -> None: ...

    def close(self, ending: Ending) -> None: ...


class TensorBoard(Tracker):
    def __init__(self, settings: Settings, config: dict[str, Any], resumed: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # purge_step hides what a killed attempt logged after its last checkpoint, since those steps are taken again.
        self.writer = SummaryWriter(settings.output_dir / "tensorboard", purge_step=resumed + 1 if resumed else 0)

    def log(self, step: int, figures: dict[str, float]) -> None:
        for name, value in figures.items():
            self.writer.add_scalar(name, value, step)
        self.writer.flush()

    def close(self, ending: Ending) -> None:
        self.writer.close()


class WeightsAndBiases(Tracker):
    def __init__(self, settings: Settings, config: dict[str, Any], resumed: int) -> None:
        import wandb

        os.environ.setdefault("WANDB_DIR", tempfile.gettempdir())
        name, project = os.environ.get("WANDB_NAME", settings.name), os.environ.get("WANDB_PROJECT", "modeltuning")
        self.run = wandb.init(id=settings.uid, resume="allow", name=name, project=project, config=config)
        # Its own step may never go back, and a resumed run repeats the steps since its checkpoint.
        self.run.define_metric("*", step_metric="step")

    def log(self, step: int, figures: dict[str, float]) -> None:
        self.run.log(figures | {"step": step})

    def close(self, ending: Ending) -> None:
        self.run.finish(exit_code=int(ending != "FINISHED"))


class MLflow(Tracker):
    """Uses MLflow's REST API, because the trainer image lacks its library."""

    def __init__(self, settings: Settings, config: dict[str, Any], resumed: int) -> None:
        import httpx

        token, user = os.environ.get("MLFLOW_TRACKING_TOKEN"), os.environ.get("MLFLOW_TRACKING_USERNAME")
        self.client = httpx.Client(
            base_url=os.environ["MLFLOW_TRACKING_URI"].strip().rstrip("/") + "/api/2.0/mlflow/",
            headers={"Authorization": f"Bearer {token.strip()}"} if token else {},
            auth=(user, os.environ.get("MLFLOW_TRACKING_PASSWORD", "")) if user else None,
            timeout=10,
        )
        experiment = self.experiment(os.environ.get("MLFLOW_EXPERIMENT_NAME", "modeltuning"))
        found = self.post("runs/search", experiment_ids=[experiment], filter=f"tags.modeltuning_uid = '{settings.uid}'")
        if found.get("runs"):
            self.run_id = found["runs"][0]["info"]["run_id"]
            self.post("runs/update", run_id=self.run_id, status="RUNNING")
            return
        tags = [{"key": "modeltuning_uid", "value": settings.uid}]
        made = self.post("runs/create", experiment_id=experiment, run_name=settings.name, start_time=now(), tags=tags)
        self.run_id = made["run"]["info"]["run_id"]
        self.post("runs/log-batch", run_id=self.run_id, params=[{"key": k, "value": str(v)} for k, v in config.items()])

    def post(self, path: str, **body: Any) -> Any:
        response = self.client.post(path, json=body)
        # httpx's own message has the address, which may hold a password.
        if not response.is_success:
            raise OSError(f"{path} answered {response.status_code}: {response.text[:200]}")
        return response.json()

    def experiment(self, name: str) -> str:
        # This fails if the experiment exists. Creating first lets the runs of a sweep start at the same moment.
        self.client.post("experiments/create", json={"name": name})
        response = self.client.get("experiments/get-by-name", params={"experiment_name": name})
        if not response.is_success:
            raise OSError(f"experiments/get-by-name answered {response.status_code}: {response.text[:200]}")
        return str(response.json()["experiment"]["experiment_id"])

    def log(self, step: int, figures: dict[str, float]) -> None:
        metrics = [{"key": name, "value": value, "step": step, "timestamp": now()} for name, value in figures.items()]
        self.post("runs/log-batch", run_id=self.run_id, metrics=metrics)

    def close(self, ending: Ending) -> None:
        self.post("runs/update", run_id=self.run_id, status=ending, end_time=now())


def now() -> int:
    return int(time.time() * 1000)


TRACKERS: dict[str, type[Tracker]] = {"tensorboard": TensorBoard, "wandb": WeightsAndBiases, "mlflow": MLflow}


def check(parameters: Parameters) -> None:
    """Refuses a tracker that can't work, before the model is loaded."""
    name = parameters.reportTo
    if name == "mlflow" and not os.environ.get("MLFLOW_TRACKING_URI", "").strip().startswith(("http://", "https://")):
        raise Failure("BadParameter", "reportTo mlflow needs MLFLOW_TRACKING_URI in env, as an http or https address")
    if name == "wandb" and not os.environ.get("WANDB_API_KEY") and os.environ.get("WANDB_MODE") != "offline":
        raise Failure("BadParameter", "reportTo wandb needs WANDB_API_KEY; give it from a Secret, with env or envFrom")
    if name in ("wandb", "tensorboard") and not find_spec(name):
        raise Failure("BadParameter", f"reportTo {name} needs the Python package {name}, which the image lacks")
