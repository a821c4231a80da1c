import pytest

from corbie.core.errors import Denied, NotFound, Refusal
from corbie.core.values import Blob, Handle, HostObject
from corbie.sandbox.host import Meter
from corbie.sandbox.script import run_script


class Secret(Handle):
    names = ("A", "B")


class Node(HostObject):
    properties = ("tag", "children")
    methods = ("find",)
    is_data = True

    def __init__(self, tag, *children):
        self.tag = tag
        self.children = list(children)

    def find(self, tag):
        return next((child for child in self.children if child.tag == tag), None)


class Counter(HostObject):
    is_iterator = True

    def __init__(self):
        self.batches = [[1, 2], [3]]

    def batch(self):
        return self.batches.pop(0) if self.batches else []


def deny():
    raise Denied(Refusal("net:a", "the job", "allow it"))


def miss():
    raise NotFound("it is missing")


CALLS = {
    "echo": lambda *args: list(args),
    "deny": deny,
    "miss": miss,
    "secret": Secret,
    "blob": lambda: Blob("ab" * 32, 3, "text/plain"),
    "tree": lambda: Node("ul", Node("li"), Node("hr")),
    "list": lambda count: [Node(f"n{n}") for n in range(count)],
    "count": Counter,
    "name": lambda: {"a\udcff": "b\udcff"},
}


class Sandbox:
    """A host with one plugin, `kit`, that keeps what the script told it."""

    def __init__(self):
        self.files = {}
        self.told = []
        self.unreadable = []

    def run(self, source, input=None, memory=None, fuel=None, seed=1):
        self.meter = Meter(memory, fuel)
        options = {"input": input, "job": {"name": "a"}, "meter": self.meter, "seed": seed}
        return run_script(source, "main.js", host=self, **options)

    def calls_of(self, plugin):
        return dict.fromkeys(CALLS, False) if plugin == "kit" else None

    def usage_of(self, plugin, call):
        return f"{call}()"

    def call(self, plugin, call, args):
        if plugin != "kit" or call not in CALLS:
            raise NotFound(call)
        return CALLS[call](*args)

    def invoke(self, target, member, args):
        self.told.append(member)
        if getattr(target, "tag", None) in self.unreadable:
            miss()
        return getattr(target, member) if args is None else getattr(target, member)(*args)

    def emit(self, name, value, key):
        self.told.append((name, value) if key is None else (name, value, key))

    def log(self, text, level=None):
        self.told.append(text)

    def progress(self, done, total):
        self.told.append((done, total))

    def resolve(self, from_path, request, verb):
        if request[2:] not in self.files:
            raise NotFound(request)
        return request[2:]

    def load(self, path):
        return path.endswith(".js"), self.files[path]

    def now_ms(self):
        return 1_933_488_000_250.0


@pytest.fixture
def sandbox():
    return Sandbox()


@pytest.fixture(scope="module")
def shared_sandbox():
    """For property tests, whose examples share their fixtures."""
    return Sandbox()
