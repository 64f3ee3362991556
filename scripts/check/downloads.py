"""Checks that downloads read the variables of huggingface_hub, and share its cache.

The hubs and the proxy are servers on this machine. scripts.check.models runs this.
"""

import hashlib
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import Any

from huggingface_hub import hf_hub_download, scan_cache_dir

NAME = "tiny/tagger"


@contextmanager
def hub(folder: Path, token: str | None = None) -> Iterator[tuple[str, list[str]]]:
    """Serves a folder as every model. Gives the address, and the list of requests so far."""
    requests: list[str] = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self) -> None:
            self.do_GET()

        def do_GET(self) -> None:
            requests.append(self.requestline)
            path = folder / self.path.partition(f"{NAME}/resolve/main/")[2]
            allowed = token is None or self.headers["Authorization"] == f"Bearer {token}"
            body = path.read_bytes() if allowed and path.is_file() else b""
            self.send_response(200 if body else 404 if allowed else 401)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
            self.send_header("X-Repo-Commit", 40 * "c")
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def claims(ner: Path, folder: Path, scratch: Path) -> Iterator[tuple[bool, str]]:
    """Runs the example ner on the model in `folder`. Yields whether each claim holds."""

    def tag(model: str, **variables: str | Path) -> bytes:
        env = {"PATH": os.environ["PATH"], "HOME": str(scratch)} | {key: str(variables[key]) for key in variables}
        command = [str(ner), "Wolfgang left Berlin for New York.", "--model", model]
        return subprocess.run(command, env=env, capture_output=True, check=False).stdout

    wanted = tag(str(folder))
    yield wanted != b"", "the model in its folder finds entities"

    def works(**variables: str | Path) -> bool:
        return tag(NAME, **variables) == wanted

    with hub(folder) as (address, requests), hub(folder) as (proxy, proxied):
        for variable, cache in [
            ("HOME", ".cache/huggingface/hub"),
            ("XDG_CACHE_HOME", "huggingface/hub"),
            ("HF_HOME", "hub"),
            ("HF_HUB_CACHE", ""),
        ]:
            fetched = works(HF_ENDPOINT=address + "/", **{variable: scratch / variable})
            found = [repo.repo_id for repo in scan_cache_dir(scratch / variable / cache).repos]
            yield fetched and found == [NAME], f"Python finds our download under {variable}"
        yield not any("//" in line for line in requests), "HF_ENDPOINT may end with a slash"

        for file in folder.iterdir():
            hf_hub_download(NAME, file.name, endpoint=address, cache_dir=scratch / "python", token=False)
        requests.clear()
        offline = works(HF_ENDPOINT=address, HF_HUB_CACHE=scratch / "python", HF_HUB_OFFLINE="yes")
        yield offline and not requests, "HF_HUB_OFFLINE runs from Python's download, and asks nothing"

        through = works(HF_ENDPOINT=address, HF_HOME=scratch / "through", HTTP_PROXY=proxy)
        yield through and bool(proxied) and not requests, "HTTP_PROXY is used"
        proxied.clear()
        direct = works(HF_ENDPOINT=address, HF_HOME=scratch / "direct", HTTP_PROXY=proxy, NO_PROXY="x,127.0.0.1")
        yield direct and not proxied, "NO_PROXY goes round it"
    yield works(HF_ENDPOINT=address, HF_HUB_CACHE=scratch / "python"), "the cache stands in for a hub that is down"

    with hub(folder, token="made-up") as (address, _):
        home = scratch / "private"
        yield not works(HF_ENDPOINT=address, HF_HOME=home), "a private model needs a token"
        yield works(HF_ENDPOINT=address, HF_HOME=home, HF_TOKEN="made-up"), "HF_TOKEN is sent"
        (home / "token").write_text("made-up\n")
        yield works(HF_ENDPOINT=address, HF_HOME=home, HF_HUB_CACHE=home / "new"), "the stored token is sent"
