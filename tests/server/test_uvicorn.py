"""corbie/server/protocol.py extends a private class of uvicorn's. This fails if uvicorn changes it.

test_bad_requests.py checks the bounds that the subclass adds.
"""

import ast
import asyncio
import inspect

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle
from uvicorn.server import ServerState

from corbie.server.protocol import BoundedProtocol


def test_each_override_has_the_parameters_of_its_original():
    overrides = [name for name in vars(BoundedProtocol) if not name.startswith("_")]
    assert "send_400_response" in overrides
    for name in overrides:
        ours, theirs = (vars(kind)[name] for kind in (BoundedProtocol, HttpToolsProtocol))
        assert [*inspect.signature(ours).parameters] == [*inspect.signature(theirs).parameters]


def test_each_attribute_that_it_reads_exists():
    async def app(scope, receive, send): ...

    async def protocol():
        return HttpToolsProtocol(uvicorn.Config(app, log_config=None), ServerState(), {})

    theirs = asyncio.run(protocol())
    used = {
        node.attr
        for node in ast.walk(ast.parse(inspect.getsource(BoundedProtocol)))
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "self"
    }
    source = inspect.getsource(HttpToolsProtocol)
    assert {"cycle", "connections", "url"} <= used
    assert [name for name in used - {*vars(BoundedProtocol)} if f"self.{name}" not in source] == []
    assert [name for name in used if name.startswith("_") and hasattr(theirs, name)] == []
    assert isinstance(theirs.connections, set)
    assert theirs.server_state.default_headers == []
    assert "self.response_complete = " in inspect.getsource(RequestResponseCycle)
