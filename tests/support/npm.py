"""An npm registry on loopback. It has the packages that a test publishes, and those installed."""

import io
import json
import os
import shutil
import tarfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import pytest

from tests.support.site import Handler, serve

INSTALLED = Path(__file__).parent.parent.parent / "node_modules"


def need_installed(*names):
    """Skip the test unless npm and these packages are there. In CI they must be."""
    if not (shutil.which("npm") and all((INSTALLED / name).exists() for name in names)):
        advice = f"npm install --no-save {' '.join(names)}"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)


def _tarball(files):
    with io.BytesIO() as buffer:
        with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as tar:
            for name, contents in files.items():
                member = tarfile.TarInfo(f"package/{name}")
                member.size, member.mode = len(contents), 0o755
                tar.addfile(member, io.BytesIO(contents))
        return buffer.getvalue()


@cache
def _installed(name):
    """Each version of it in node_modules, with its manifest and its tarball."""
    versions = {}
    for folder in (*INSTALLED.glob(name), *INSTALLED.glob(f"*/node_modules/{name}")):
        paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
        files = {str(p): (folder / p).read_bytes() for p in paths if "node_modules" not in p.parts}
        manifest = json.loads(files["package.json"])
        versions[manifest["version"]] = manifest, _tarball(files)
    return versions


class _RegistryHandler(Handler):
    def answer(self, request):
        name, _, version = unquote(request.target[1:]).removesuffix(".tgz").partition("/-/")
        versions = self.server.published.get(name) or _installed(name)
        if not versions:
            return self.send(b"{}", "application/json", 404)
        if version:
            return self.send(versions[version][1], "application/octet-stream")
        manifests = {
            version: {**manifest, "dist": {"tarball": f"{self.server.url}/{name}/-/{version}.tgz"}}
            for version, (manifest, _) in versions.items()
        }
        about = {"name": name, "dist-tags": {"latest": max(versions)}, "versions": manifests}
        self.send(json.dumps(about).encode(), "application/json")


class Registry:
    """`env` makes npm use it, and puts the installed esbuild and tsc on the PATH."""

    def __init__(self, server, directory):
        self.server, server.published = server, {}
        self.env = {
            "npm_config_registry": server.url,
            "npm_config_noproxy": "127.0.0.1",
            "npm_config_cache": str(directory / "cache"),
            "npm_config_userconfig": str(directory / "npmrc"),
            "npm_config_update_notifier": "false",
            "PATH": os.pathsep.join([str(INSTALLED / ".bin"), *os.get_exec_path()]),
        }

    def publish(self, name, files, version="1.0.0", **fields):
        """`files` may be the text of index.js alone."""
        manifest = {"name": name, "version": version, **fields}
        files = {"index.js": files} if isinstance(files, str) else files
        files = {**files, "package.json": json.dumps(manifest)}
        tarball = _tarball({path: text.encode() for path, text in files.items()})
        self.server.published.setdefault(name, {})[version] = manifest, tarball


@contextmanager
def npm_registry(directory):
    need_installed("esbuild")
    with serve(handler=_RegistryHandler) as server:
        yield Registry(server, directory)
