"""A real `corbie serve` on loopback with all its confinement, and a light client for it."""

import json
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from benchmarks.machine import program
from benchmarks.running import DOUBLE, command

CLIENTS = 8
UNTHROTTLED = "rate=1000000"
_WAIT_S = 60


class Client:
    """One tenant's connection. It costs little, because it shares the cores with the server."""

    def __init__(self, address: str, token: str) -> None:
        self._address, self._token = address, token
        self._connection = HTTPConnection(address, timeout=_WAIT_S + 10)

    def another(self) -> "closing[Client]":
        return closing(Client(self._address, self._token))

    def close(self) -> None:
        self._connection.close()

    def send(self, method: str, path: str, body: Any = None) -> tuple[int, bytes]:
        headers = {"authorization": f"Bearer {self._token}", "content-type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        self._connection.request(method, f"/v1{path}", data, headers)
        response = self._connection.getresponse()
        return response.status, response.read()

    def ask(self, method: str, path: str, body: Any = None) -> Any:
        status, data = self.send(method, path, body)
        if status >= 300:
            raise RuntimeError(f"{method} {path} gave {status}: {data[:300].decode()}")
        return json.loads(data)

    def register(self, file: str, text: str, **more: Any) -> None:
        """The machine takes the file's name, less its ending."""
        self.ask(
            "PUT", f"/machines/{Path(file).stem}", {"main": file, "files": {file: text}, **more}
        )

    def double(self, number: int) -> int:
        """The output of a one-job run."""
        run = self.ask("POST", f"/runs?wait={_WAIT_S}", {"machine": "double", "input": number})
        if run["status"] != "done":
            raise RuntimeError(f"the run is {run['status']}: {run['error']}")
        return run["output"]

    def in_parallel(self, work: Callable[["Client", int], int], numbers: range) -> int:
        """The sum of `work(client, number)`, over `CLIENTS` connections."""

        def part(first: int) -> int:
            with self.another() as client:
                return sum(work(client, number) for number in numbers[first::CLIENTS])

        with ThreadPoolExecutor(CLIENTS) as pool:
            return sum(pool.map(part, range(CLIENTS)))


class Server:
    def __init__(self, store: Path, address: str, pid: int) -> None:
        self._store, self._address, self.pid = store, address, pid

    def tenant(self, name: str, *quotas: str) -> Client:
        """A new tenant that has the machine `double`. Give each use a connection by `another`."""
        flags = [f"--quota={quota}" for quota in quotas]
        token = command("tenant", "add", name, *flags, "--store", self._store)["token"]
        with closing(Client(self._address, token)) as client:
            client.register("double.js", DOUBLE)
        return client

    def usage(self, name: str) -> dict[str, Any]:
        return command("tenant", "usage", name, "--store", self._store)


@contextmanager
def serving(parent: Path) -> Iterator[Server]:
    with tempfile.TemporaryDirectory(dir=parent) as directory:
        store, log = Path(directory, "store"), Path(directory, "log")
        words = ["serve", "--listen", "127.0.0.1:0", "--store", store, "--json"]
        with (
            log.open("w") as errors,
            subprocess.Popen(
                [program("corbie"), *words], stdout=subprocess.PIPE, stderr=errors
            ) as process,
        ):
            try:
                if not (line := process.stdout.readline()):
                    raise RuntimeError(f"the server did not start: {log.read_text()[-500:]}")
                address = json.loads(line)["url"].removeprefix("http://")
                yield Server(store, address, process.pid)
            finally:
                process.send_signal(signal.SIGINT)
                try:
                    process.wait(_WAIT_S)
                finally:
                    process.kill()
