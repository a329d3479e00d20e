"""The built-in RL agent: learns a Gymnasium environment, and serves its best policy meanwhile.

See docs/administrators/rl.md.
"""

import argparse
import os
import re
import signal
import sys
import tempfile
import threading
from pathlib import Path

import libraries
from server import Handler, Server
from store import Store

SCRATCH = Path(tempfile.gettempdir())


def writable(home: Path) -> Path:
    """Some storage classes let only root write. There the agent still works, but forgets when its pod goes."""
    try:
        home.mkdir(parents=True, exist_ok=True)
        tempfile.NamedTemporaryFile(dir=home).close()
    except PermissionError as error:
        print(f"note: nothing is saved to the volume ({error}); let user {os.getuid()} write to {home}", flush=True)
        return SCRATCH / "rl"
    return home


def main() -> None:
    # A container's process 1 ignores signals that it has no handler for. There is nothing to save yet.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environment", default="CartPole-v1")
    parser.add_argument("--algorithm", default="ppo")
    parser.add_argument("--steps", type=int, default=0)
    parser.add_argument(
        "--home", type=Path, default=SCRATCH / "rl", help="where it saves, and finds users' own modules"
    )
    args = parser.parse_args()

    server = Server((os.environ.get("HOST", "0.0.0.0"), int(os.environ.get("PORT", "8080"))), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"listening on port {server.server_port}", flush=True)

    home = writable(args.home)
    libraries.install(home / "wheels", SCRATCH / "libraries")
    sys.path.append(str(args.home))
    # PyTorch's default cache folder is named after the user, and the pod's user has no name.
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(SCRATCH / "torch"))
    # The networks are so small that more threads only slow them down.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    from replica import Replica
    from task import Task

    task = Task(args.environment, args.algorithm, args.steps, int(os.environ.get("SEED", "0")))
    folder = home / re.sub("[:/]", "-", f"{args.environment}-{args.algorithm}")
    server.replica = replica = Replica(task, Store(folder))
    # The main thread may hold the event's lock when the signal comes, so another thread sets it.
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=replica.stopping.set).start())
    replica.run()
    # A normal exit can abort while another thread is inside PyTorch.
    os._exit(0)


if __name__ == "__main__":
    main()
