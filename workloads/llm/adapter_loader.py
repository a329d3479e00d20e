"""Keeps a running vLLM's adapters as the operator lists them.

Each adapter has a thread of its own, from its copy to its removal, so that trouble with one delays no other.
"""

import contextlib
import json
import secrets
import shutil
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

from adapter_check import Refusal, describe
from adapter_copy import copy
from launcher_guard import EARLIER_REQUESTS_PATH, NAMES_FILE
from vllm_server import Server

# internal/operator/adapters has the other side of these states, and of the fields of a Listing.
WAITING, NEEDS_FILES, LOADED, REFUSED = "waiting", "needsFiles", "loaded", "refused"
Listing = dict[str, Any]

# An error that may pass is reported once it has come this often. Every failure is tried again, less and less often.
QUIET_FAILURES = 3
FIRST_PAUSE_SECONDS, FIRST_PAUSE_AFTER_REFUSAL_SECONDS, LONGEST_PAUSE_SECONDS = 1, 10, 600
COPIES_AT_ONCE_FOR_A_NAMESPACE = 4
# After waiting this long for the URL of a volume, the other replica gets another try.
VOLUME_SECONDS = 120
# vLLM's engine hears a moment later than its server that a client has left.
ABORT_SECONDS = 5


@dataclass
class DesiredAdapter:
    listing: Listing
    folder: Path  # the pod's own copy
    # vLLM answers whoever gives this name, on any route, so it is random and only the operator is told it.
    # It also keeps new files from the prompts that vLLM has cached for the old ones.
    vllm_name: str = field(default_factory=lambda: f"adapter-{secrets.token_hex(24)}")
    state: str = WAITING
    message: str = ""  # why the last try failed. It stays until a try succeeds.
    is_unfit: bool = False  # that failure was a fault in its files
    is_listed: bool = True
    thread: threading.Thread | None = None


class AdapterLoader:
    def __init__(self, server: Server) -> None:
        self.server, self.copies = server, server.scratch / "adapters"
        # It raises a Refusal for a copy that can't be served. It is set once vLLM's flags are known.
        self.check: Callable[[Path], None] | None = None
        self.changed = threading.Condition()
        self.desired: dict[str, DesiredAdapter] = {}
        self.names: dict[str, str] = {}
        self.times_listed: Counter[str] = Counter()
        self.copying: dict[str, threading.Semaphore] = defaultdict(
            lambda: threading.Semaphore(COPIES_AT_ONCE_FOR_A_NAMESPACE)
        )
        self.has_list = threading.Event()
        self.publish_names()

    def resume(self) -> None:
        """After a restart of the container, goes on with the last list and the copies that the pod still has."""
        saved = self.server.scratch / "list.json"
        listings: dict[str, Listing] | None = json.loads(saved.read_bytes()) if saved.exists() else None
        for folder in self.copies.glob("*"):
            if folder.name not in (listings or {}):
                shutil.rmtree(folder)
        if listings is not None:
            self.set_desired(listings)

    def set_desired(self, listings: dict[str, Listing]) -> None:
        with self.changed:
            for gone in self.desired.keys() - listings.keys():
                self.desired.pop(gone).is_listed = False
            for key, listing in listings.items():
                if key not in self.desired:
                    self.times_listed[key] += 1
                    # An earlier copy of the same adapter may still be in use.
                    name = key if self.times_listed[key] == 1 else f"{key}+{self.times_listed[key]}"
                    adapter = DesiredAdapter(listing, self.copies / name)
                    adapter.thread = threading.Thread(target=self.keep, args=[adapter], daemon=True)
                    adapter.thread.start()
                    self.desired[key] = adapter
                self.desired[key].listing = listing
            write_whole(self.server.scratch / "list.json", listings)
            self.publish_names()
            self.has_list.set()

    def current(self) -> dict[str, DesiredAdapter]:
        with self.changed:
            return dict(self.desired)

    def works(self) -> bool:
        with self.changed:
            return all(adapter.thread and adapter.thread.is_alive() for adapter in self.desired.values())

    def publish_names(self) -> None:
        """A name leads to its old adapter until its new one has loaded or failed, so that no request finds neither."""
        with self.changed:
            self.names = {
                name: adapter.vllm_name if adapter.state == LOADED else self.names.get(name, "")
                for adapter in self.desired.values()
                for name in adapter.listing.get("names", [])
                if not adapter.message
            }
            write_whole(self.server.scratch / NAMES_FILE, self.names)
            self.changed.notify_all()

    def keep(self, adapter: DesiredAdapter) -> None:
        failures = 0
        while adapter.is_listed and adapter.state != LOADED and not self.server.is_stopping:
            try:
                self.fetch(adapter)
                if adapter.folder.exists():
                    self.load(adapter)
            # Whatever one team's files cause must end here, and not in a thread that dies.
            except Exception as error:
                failures += 1
                self.pause_after(error, failures, adapter)
        with self.changed:
            self.changed.wait_for(lambda: not adapter.is_listed and adapter.vllm_name not in self.names.values())
        self.remove(adapter)

    def fetch(self, adapter: DesiredAdapter) -> None:
        """A run's result is best taken from another replica, which spares its team's volume. A folder in the config
        may have been given new files on purpose, so there the other replica comes second."""
        if adapter.folder.exists():
            return
        errors: list[Exception] = []
        for kind in ("peer", "volume") if adapter.listing.get("namespace") else ("volume", "peer"):
            if source := adapter.listing.get("peer") if kind == "peer" else self.await_volume(adapter):
                try:
                    with self.copying[adapter.listing.get("namespace", "")]:
                        return copy(source, adapter.folder)
                except (Refusal, OSError, HTTPException) as error:
                    errors.append(error)
        if errors:
            # The adapter is unfit only if no source might still deliver it.
            raise min(errors, key=lambda error: isinstance(error, Refusal))

    def await_volume(self, adapter: DesiredAdapter) -> str | None:
        """A volume that the pod does not mount has a URL once the operator has heard that the files are needed."""
        with self.changed:
            if not adapter.listing.get("folder"):
                adapter.state = NEEDS_FILES
                peer = adapter.listing.get("peer")
                self.changed.wait_for(
                    lambda: adapter.listing.get("url") or adapter.listing.get("peer") != peer or not adapter.is_listed,
                    VOLUME_SECONDS,
                )
            return adapter.listing.get("folder") or adapter.listing.get("url")

    def load(self, adapter: DesiredAdapter) -> None:
        adapter.state = WAITING
        self.server.was_healthy.wait()
        if not adapter.is_listed or not self.check:
            return
        self.check(adapter.folder)
        try:
            self.server.load(adapter.vllm_name, adapter.folder)
        except HTTPError as error:
            said = vllms_words(error).replace(str(adapter.folder), "the adapter").replace(adapter.vllm_name, "it")
            # An earlier try may have timed out here, and succeeded there.
            if "has already been loaded" not in said:
                raise Refusal(f"vLLM says: {said}") if self.server.is_healthy() else error from None
        adapter.state, adapter.message, adapter.is_unfit = LOADED, "", False
        self.publish_names()

    def pause_after(self, error: Exception, failures: int, adapter: DesiredAdapter) -> None:
        adapter.is_unfit, revision = isinstance(error, Refusal), adapter.listing.get("revision")
        if adapter.is_unfit:
            shutil.rmtree(adapter.folder, ignore_errors=True)
        if adapter.is_unfit or failures >= QUIET_FAILURES:
            if (message := describe(error)) != adapter.message:
                for name in adapter.listing.get("names") or [adapter.folder.name.partition("+")[0]]:
                    print(f"adapter {name} is left out: {message}", flush=True)
            adapter.state, adapter.message = REFUSED, message
            self.publish_names()
        first = FIRST_PAUSE_AFTER_REFUSAL_SECONDS if adapter.is_unfit else FIRST_PAUSE_SECONDS
        seconds = min(first * 2 ** min(failures - 1, 10), LONGEST_PAUSE_SECONDS)
        with self.changed:
            # Any change to the run's spec brings the next try forward.
            self.changed.wait_for(lambda: not adapter.is_listed or adapter.listing.get("revision") != revision, seconds)

    def remove(self, adapter: DesiredAdapter) -> None:
        """The files stay for as long as a request that vLLM has taken could need them."""
        if adapter.state == LOADED:
            try:
                self.server.call(EARLIER_REQUESTS_PATH, seconds=None)
                with contextlib.suppress(HTTPError):
                    self.server.call("/v1/unload_lora_adapter", {"lora_name": adapter.vllm_name}, None)
                self.server.call(EARLIER_REQUESTS_PATH, seconds=None)
            except (OSError, HTTPException):
                return  # The server has ended, and the next start deletes the files.
            time.sleep(ABORT_SECONDS)
        shutil.rmtree(adapter.folder, ignore_errors=True)


def vllms_words(error: HTTPError) -> str:
    text = error.read(2**16).decode(errors="replace")
    with contextlib.suppress(ValueError, LookupError, TypeError):
        text = json.loads(text)["error"]["message"]
    return shortened_refusal(text)


def shortened_refusal(text: str) -> str:
    """vLLM lists all the layers that it knows before the one that it does not, which would be cut off."""
    before, found, layers = text.removeprefix("Call to add_lora method failed: ").partition(" but received ")
    return f"the model has no such layers as {layers.partition('. Please')[0]}" if found else before


def write_whole(path: Path, value: object) -> None:
    path.with_suffix(".new").write_text(json.dumps(value))
    path.with_suffix(".new").replace(path)
