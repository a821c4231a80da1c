"""Scripts with the files that they may require, and the scripts of Corbie's own jobs."""

import posixpath
from collections.abc import Callable, Sequence

from blake3 import blake3

from corbie.core.encoding import pack
from corbie.definitions.context import LoadContext
from corbie.definitions.files import Unreadable
from corbie.formats.yaml.reader import YamlError, parse_json_file, parse_yaml
from corbie.modules.resolving import ADVICE_KEY, find_module, is_path
from corbie.modules.script import Script
from corbie.sandbox.host import BUILT_IN


def _built_in(name: str, body: str) -> Script:
    return Script(BUILT_IN + name, {BUILT_IN + name: body})


BLOB_SCRIPT = Script("(blob)", {"(blob)": ""})
TURN_SCRIPT = _built_in(
    "turn",
    """\
const { conversation, secret, ...options } = input
if (secret) options.key = secrets.get(secret)
for (const name in options) if (options[name] === null) delete options[name]
return llm.chat(conversation, options)""",
)


def script_key(script: Script) -> str:
    """The name under which a definition holds a script."""
    return blake3(pack(script)).hexdigest()


def add_script(loading: LoadContext, script: Script) -> str:
    """Make a script part of the definition, and give its key."""
    key = script_key(script)
    loading.scripts[key] = script
    return key


def is_script(path: str) -> bool:
    return path.lower().endswith((".js", ".cjs"))


def is_data(path: str) -> bool:
    return path.lower().endswith((".yaml", ".yml", ".json"))


def read_for_script(loading: LoadContext, path: str) -> None:
    """Read a script, or a file that one may require. Raises `Unreadable`."""
    if path in loading.script_files:
        return
    contents = loading.read(path)
    if not is_data(path):
        loading.script_files[path] = loading.text(path)
        loading.count_stored(len(contents), path)
        return
    parse = parse_json_file if path.lower().endswith(".json") else parse_yaml
    try:
        loading.script_files[path] = value = parse(contents)
    except YamlError as error:
        loading.script_files[path] = value = None
        loading.report(path, error.line, error.place, error.cause)
    # Only an alias can make data much larger than its file.
    loading.count_stored(len(pack(value) if b"*" in contents else contents), path)


def bundle(loading: LoadContext, main: str, paths: list[str], advice: str | None = None) -> str:
    """Add a script made of files that `read_for_script` has read, and give its key.

    `advice` tells how to give it a file that it lacks, if that is not by a job's `files:`.
    """
    names = (main, *sorted(set(paths) - {main}))
    if names not in loading.script_keys:
        sources = {path: loading.script_files[path] for path in names if not is_data(path)}
        data = {path: loading.script_files[path] for path in names if is_data(path)}
        if advice and "require" in sources[main]:
            data[ADVICE_KEY] = advice
        packed = pack(script := Script(main, sources, data))
        loading.count_copied(len(packed), main)
        loading.script_keys[names] = add_script(loading, script)
    return loading.script_keys[names]


def bundle_for_blob(loading: LoadContext, written_in: str, paths: list[str]) -> str:
    """The files of a script that comes in a blob. It requires them as if from beside its job."""
    main = posixpath.join(posixpath.dirname(written_in), BLOB_SCRIPT.main)
    loading.script_files[main] = ""
    return bundle(loading, main, paths)


def read_required(
    loading: LoadContext, known: Sequence[str], may_read: Callable[[str], bool]
) -> list[str]:
    """`known`, and all that those files require by a literal path, directly or not.

    A file that `may_read` refuses is never opened. Like one that does not exist, it is left for
    `require` to refuse, if the script ever gets there.
    """
    paths, seen = list(known), set(known)

    def read(path: str) -> bool:
        if path not in seen and may_read(path):
            try:
                read_for_script(loading, path)
                paths.append(path)
            except Unreadable as error:
                if path not in loading.contents:
                    return False
                loading.report(path, 0, "", f"the file {error}")
            seen.add(path)
        return path in seen

    for caller in paths:
        if is_data(caller) or "require" not in loading.script_files[caller]:
            continue
        from corbie.definitions.javascript import require_calls

        for call in require_calls(loading.script_files[caller]):
            if is_path(call.request):
                find_module(caller, call.request, read)
    return paths
