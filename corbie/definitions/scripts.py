"""Scripts with the files that they may load, and the scripts of Corbie's own jobs."""

import posixpath
from collections.abc import Callable

from blake3 import blake3

from corbie.core.encoding import pack
from corbie.definitions.context import LoadContext
from corbie.definitions.files import Unreadable
from corbie.formats.yaml.reader import YamlError, parse_json_file, parse_yaml
from corbie.modules.parser import SourceError
from corbie.modules.script import Script, is_data, is_script
from corbie.sandbox.host import BUILT_IN


def built_in(name: str, body: str) -> Script:
    return Script(BUILT_IN + name, {BUILT_IN + name: body})


BLOB_SCRIPT = Script("(blob)", {"(blob)": ""})
TURN_SCRIPT = built_in(
    "turn",
    """\
const { conversation, secret, ...options } = input
if (secret) options.key = secrets.get(secret)
for (const name in options) if (options[name] === null) delete options[name]
return llm.chat(conversation, options)""",
)


def add_script(context: LoadContext, script: Script) -> str:
    """Make a script part of the definition, and give its key: the hash of its packed form."""
    key = blake3(pack(script)).hexdigest()
    context.scripts[key] = script
    return key


def read_for_script(context: LoadContext, path: str) -> None:
    """Add a script, or a file that one may load, to the graph. Raises `Unreadable`."""
    if path in (files := context.modules.files):
        return
    contents = context.read(path)
    if not is_data(path):
        context.count_stored(len(contents), path)
        try:
            context.modules.add_code(path, context.text(path))
        except SourceError as error:
            _Loader(context).report(path, error)
        return
    parse = parse_json_file if path.lower().endswith(".json") else parse_yaml
    try:
        files[path] = parse(contents)
    except YamlError as error:
        files[path] = None
        context.report(path, error.line, error.place, error.cause)
    # Only an alias can make data much larger than its file.
    context.count_stored(len(pack(files[path]) if b"*" in contents else contents), path)


class _Loader:
    """Gives the graph the files that scripts ask for. Implements `graph.Loader`."""

    def __init__(self, context: LoadContext, may_find: Callable[[str], bool] | None = None) -> None:
        self._context = context
        self._may_find = may_find or is_script

    def may_read(self, path: str, is_imported: bool) -> bool:
        accepts = is_script if is_imported else self._may_find
        target = accepts(path) and self._context.files.target(path)
        return bool(target and accepts(target))  # A link named a.js may lead to data.

    def read(self, path: str) -> bool:
        """Whether the file could be opened. One that is not text is reported, and is empty."""
        context = self._context
        try:
            read_for_script(context, path)
        except Unreadable as error:
            if path in context.contents:
                context.report(path, 0, "", f"the file {error}")
                context.modules.files[path] = ""
        return path in context.contents

    def report(self, path: str, error: SourceError) -> None:
        self._context.report(path, error.line, "script", error.cause)


def bundle(
    context: LoadContext,
    main: str,
    paths: list[str],
    advice: str | None = None,
    may_find: Callable[[str], bool] | None = None,
) -> str:
    """Add a script, and give its key.

    It has `paths`, which `read_for_script` has read, the code that they import, and each file that
    they require by a literal path if `may_find` accepts it.
    """
    given = (main, *sorted(set(paths) - {main}))
    if given not in context.script_keys:
        loader = _Loader(context, may_find)
        found = context.modules.reachable(given, loader, follows_require=bool(may_find))
        script = context.modules.script([main, *sorted(found[1:])], advice)
        context.count_copied(len(pack(script)), main)
        context.script_keys[given] = add_script(context, script)
    return context.script_keys[given]


def bundle_for_blob(context: LoadContext, written_in: str, paths: list[str]) -> str:
    """The files of a script that comes in a blob. It requires them as if from beside its job."""
    main = posixpath.join(posixpath.dirname(written_in), BLOB_SCRIPT.main)
    context.modules.files[main] = ""
    return bundle(context, main, paths)
