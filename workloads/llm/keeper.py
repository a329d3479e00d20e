"""Fetches, checks, loads and unloads the adapters of one running vLLM."""

import contextlib
import hashlib
import json
import shutil
import threading
import time
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError

import launch
from adapter_guard import TOKEN_HEADER

# The gateway acts on the last three. operator/gateway/pod has the other side.
WAITING, NEEDS_FILES, LOADED, REFUSED = "waiting", "needsFiles", "loaded", "refused"
# One team's files must not fill the node's disk, or keep other adapters waiting for long.
MAX_FILE_BYTES, MAX_DOWNLOAD_SECONDS = 4 * 2**30, 300
# Replicas of the gateway hear of a change a moment apart. An adapter goes once none has listed it for this long.
FORGET_SECONDS = 5
# A folder on the volume may be mended, or appear, later.
RETRY_SECONDS = 30
# A new pod takes no request until it has its adapters, or has waited this long for them.
SETTLE_SECONDS = 60

# A proxy that the pod needs for the internet can't reach other pods.
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Server:
    port: int
    api_key: str
    token: str

    def call(self, path: str, body: dict[str, str] | None = None) -> None:
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.api_key}"}
        data, url = json.dumps(body).encode() if body else None, f"http://127.0.0.1:{self.port}{path}"
        request = urllib.request.Request(url, data, headers | {TOKEN_HEADER: self.token})
        direct.open(request, timeout=300 if body else 4).close()

    def is_healthy(self) -> bool:
        try:
            self.call("/health")
        except (OSError, HTTPException):
            return False
        return True


@dataclass
class Wish:
    """An adapter that the gateway lists, and how far it has come."""

    id: str
    folder: str = ""
    url: str = ""
    listed_at: float = 0
    state: str = WAITING
    message: str = ""
    refused_at: float = 0


class Keeper:
    """The launcher's HTTP threads call want and is_ready. One thread of its own does the slow work, in run."""

    def __init__(self, server: Server, model: str, downloads: Path) -> None:
        self.server, self.model, self.downloads = server, model, downloads
        self.max_rank = 0
        self.refusal = ""  # If it is set, no adapter is served.
        self.has_list = threading.Event()
        self.lock = threading.Lock()
        self.wishes: dict[str, Wish] = {}
        self.loaded: dict[str, Wish] = {}
        self.healthy_since: float | None = None
        self.has_settled = False

    def want(self, listed: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
        now = time.monotonic()
        with self.lock:
            for name, adapter in listed.items():
                if name not in self.wishes or self.wishes[name].id != adapter["id"]:
                    self.wishes[name] = Wish(adapter["id"], adapter.get("folder", ""))
                self.wishes[name].url, self.wishes[name].listed_at = adapter.get("url", ""), now
            self.wishes = {name: wish for name, wish in self.wishes.items() if now - wish.listed_at < FORGET_SECONDS}
            self.has_list.set()
            return {name: {"id": w.id, "state": w.state, "message": w.message} for name, w in self.wishes.items()}

    def current(self) -> dict[str, Wish]:
        with self.lock:
            return dict(self.wishes)

    def is_ready(self) -> bool:
        if self.healthy_since is not None and not self.has_settled:
            all_tried = all(wish.state in (LOADED, REFUSED) for wish in self.current().values())
            overdue = time.monotonic() - self.healthy_since > SETTLE_SECONDS
            self.has_settled = (self.has_list.is_set() and all_tried) or overdue
        return self.has_settled and self.server.is_healthy()

    def adapters_of_config(self, max_rank: int) -> list[launch.Adapter]:
        """Returns those that can be served. An adapter in the config has its folder as its id."""
        adapters = []
        for wish in self.current().values():
            if wish.id == wish.folder:
                with contextlib.suppress(ValueError):
                    adapters.append(launch.explained_check(Path(wish.folder), self.model, max_rank))
        return adapters

    def run(self, on_healthy: Callable[[], None]) -> None:
        while True:
            if self.healthy_since is None and self.server.is_healthy():
                self.healthy_since = time.monotonic()
                on_healthy()
            wishes = self.current()
            for name in [name for name, wish in self.loaded.items() if wishes.get(name) is not wish]:
                self.unload(name, wishes)
            for name, wish in wishes.items():
                is_due = wish.folder and time.monotonic() - wish.refused_at > RETRY_SECONDS
                if name not in self.loaded and (wish.state != REFUSED or is_due):
                    self.advance(name, wish)
            time.sleep(0.25)

    def unload(self, name: str, wishes: dict[str, Wish]) -> None:
        try:
            self.server.call("/v1/unload_lora_adapter", {"lora_name": name})
        except HTTPError:
            pass  # vLLM does not have it.
        except (OSError, HTTPException):
            return
        gone = self.loaded.pop(name)
        if all(wish.id != gone.id for wish in wishes.values()):
            shutil.rmtree(self.download_of(gone), ignore_errors=True)

    def advance(self, name: str, wish: Wish) -> None:
        try:
            if self.refusal:
                raise ValueError(self.refusal)
            folder = Path(wish.folder) if wish.folder else self.fetch(wish)
            if folder and self.healthy_since is not None:
                adapter = launch.explained_check(folder, self.model, self.max_rank)
                self.server.call("/v1/load_lora_adapter", {"lora_name": name, "lora_path": str(adapter.folder)})
                wish.state, wish.message, self.loaded[name] = LOADED, "", wish
        except HTTPError as error:
            self.refuse(name, wish, error.read(1000).decode(errors="replace").strip())
        except ValueError as error:
            self.refuse(name, wish, str(error))
        # The other side is starting or stopping, so the next round tries again.
        except (OSError, HTTPException):
            pass

    def refuse(self, name: str, wish: Wish, message: str) -> None:
        if message != wish.message:
            print(f"adapter {name} is left out: {message}", flush=True)
        wish.state, wish.message, wish.refused_at = REFUSED, message, time.monotonic()

    def download_of(self, wish: Wish) -> Path:
        return self.downloads / hashlib.sha256(wish.id.encode()).hexdigest()[:32]

    def fetch(self, wish: Wish) -> Path | None:
        """Copies an adapter from another namespace's volume. The copy outlasts a restart of the container."""
        folder = self.download_of(wish)
        if not folder.exists():
            wish.state = NEEDS_FILES
            if not wish.url:
                return None
            partial = folder.with_suffix(".partial")
            partial.mkdir(parents=True, exist_ok=True)
            try:
                for name in (launch.CONFIG, launch.WEIGHTS):
                    download(f"{wish.url}/{name}", partial / name)
            except HTTPError as error:
                if error.code == 404:
                    raise
                return None
            partial.rename(folder)
        wish.state = WAITING
        return folder


def download(url: str, path: Path) -> None:
    with direct.open(url, timeout=20) as response, path.open("wb") as file:
        # The config is read into memory, so its limit is far lower.
        size, limit = response.length, MAX_FILE_BYTES if path.name == launch.WEIGHTS else 2**20
        if size is None or size > limit:
            raise ValueError(f"{path.name} is over the limit of {limit >> 20} MiB")
        if size > shutil.disk_usage(path.parent).free / 4:
            raise ValueError("the model's node has too little disk left for it; raise the pool's diskSizeGb")
        deadline = time.monotonic() + MAX_DOWNLOAD_SECONDS
        while chunk := response.read1(2**20):
            file.write(chunk)
            if time.monotonic() > deadline:
                raise ValueError(f"{path.name} took over {MAX_DOWNLOAD_SECONDS} seconds to copy")
        if file.tell() != size:
            raise ConnectionError("the download was cut short")
