"""A real `corbie serve` on loopback, and clients for its tenants."""

import itertools
import json
import os
import signal
import socket
import subprocess
from contextlib import ExitStack, closing

import httpx

from corbie.backends.sqlite.store import Store
from corbie.hosting.tenants import Tenants
from tests.support.command import COMMAND, corbie, corbie_json


class Server:
    """Use it in a `with` block. It keeps its port and its store when it is started again."""

    command = COMMAND

    def __init__(self, directory, *words):
        self.store = directory / "store"
        self.log_path = directory / "server.log"
        self.url = "http://127.0.0.1:0"
        self._words = words
        self._names = (f"tenant{number}" for number in itertools.count(1))
        self._clients = ExitStack()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._clients.close()
        self.stop(signal.SIGINT)

    def start(self):
        words = ["serve", "--store", self.store, "--listen", self.url.removeprefix("http://")]
        with open(self.log_path, "a") as log:
            self.process = subprocess.Popen(
                [*self.command, *map(str, (*words, *self._words)), "--json"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                env={**os.environ, "OPERATOR_ONLY": "the operator's own"},
            )
        with self.process.stdout as output:
            line = output.readline()
        assert line, self.log_path.read_text()
        self.announced = json.loads(line)
        self.url = self.announced["url"]

    def stop(self, how=signal.SIGTERM):
        """Gives the exit status."""
        self.process.send_signal(how)
        try:
            return self.process.wait(40)
        finally:
            self.process.kill()

    def connect(self, text):
        return _connect(self.url, text)

    def log(self):
        return [json.loads(line) for line in self.log_path.read_text().splitlines()]

    def operate(self, *words, **options):
        """Run an operator's command on the server's store; give its JSON lines."""
        return corbie_json(*words, "--store", self.store, **options)

    def sql(self, statement, *parameters):
        with closing(Store(self.store)) as store:
            return store.query(statement, *parameters)

    def tenant(self, *allow, **quotas):
        """A client for a new tenant, whose ceiling also allows `allow`."""
        name, texts = next(self._names), {quota: str(to) for quota, to in quotas.items()}
        with closing(Store(self.store)) as store:
            tenants = Tenants(store)
            tenants.add(name, lambda tenant: tenant.changed(allow, (), (), texts))
            token = tenants.add_token(name)[1]
        return self.client(name, token)

    def client(self, name, token):
        return self._clients.enter_context(Client(self.url, name, token))


class Client(httpx.Client):
    """Paths are below `/v1`."""

    def __init__(self, url, name, token):
        headers = {"authorization": f"Bearer {token}"}
        super().__init__(
            base_url=f"{url}/v1", headers=headers, timeout=70, verify=False, trust_env=False
        )
        self.url, self.name, self.token = url, name, token

    def ok(self, method, path, body=None, **query):
        """The JSON of an answer that must be a success."""
        response = self.request(method, path, json=body, params=query)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def connect(self, line, *headers):
        """A socket that has sent the head of a request."""
        lines = f"{line} HTTP/1.1", f"authorization: Bearer {self.token}", *headers, "", ""
        return _connect(self.url, "\r\n".join(lines))

    def start(self, upload, wait=0, **fields):
        return self.ok("POST", "/runs", {"upload": upload, **fields}, wait=wait)

    def run(self, upload, **fields):
        """Start a run, and give it once it has ended."""
        return self.start(upload, 60, **fields)

    def corbie(self, *words, env=None, **options):
        """Run the real command against the server."""
        env = {"CORBIE_TOKEN": self.token, **(env or {})}
        return corbie(*words, "--server", self.url, env=env, **options)

    def corbie_json(self, *words, **options):
        lines = self.corbie(*words, "--json", **options).stdout.splitlines()
        return [json.loads(line) for line in lines]


def _connect(url, text):
    connection = socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=30)
    connection.sendall(text.encode())
    return connection


def script(source, **options):
    """The upload of a bare script."""
    return {"main": "job.js", "files": {"job.js": source}, "script": options}


def definition(text, **scripts):
    """The upload of a definition. `add="..."` is the file `add.js`."""
    files = {f"{name}.js": source for name, source in scripts.items()}
    return {"main": "main.yaml", "files": {"main.yaml": text, **files}}


SPIN = script("for (;;) {}")
ASKING = definition("""
statechart: asking
initial: asking
states:
  asking: { ticket: approval, on: { approval: over, nudge: over } }
  over: { end: done, output: "${event.data}" }
""")
