"""The manual: the pages in `docs/`, which `pages` links to, and one for each plugin."""

import inspect
import re
from pathlib import Path

from corbie.core.errors import UnknownName
from corbie.core.jsontext import quote
from corbie.plugin.registry import plugin_named, plugin_names

_PAGES = Path(__file__).with_name("pages")
_READING_ORDER = (
    *("first-machine", "list", "scripts", "modules", "packages", "fetch", "node", "intl"),
    *("definitions", "flows", "statecharts", "agents"),
    *("permissions", "secrets", "testing", "runs", "assistants", "python", "writing-a-plugin"),
    *("limits", "hosting", "scaling", "performance", "architecture", "guest"),
)
_PICTURE = re.compile(r"(?m)^!\[.*\]\(.*\)\n+")
_START = """\
Corbie runs JavaScript that nobody has to trust. A machine is a YAML definition and its scripts.

If you are new here, or an assistant: read `first-machine` and `scripts`, then the page of each
plugin that you will call. Write the files, `check` them, `test` them, and grant each job only what
a refusal's `fix:` line asks for. `corbie manual PAGE` prints a page."""


def summaries() -> dict[str, dict[str, str]]:
    """For the guides and for the plugins, each page's name and its first sentence."""
    from corbie.authoring.declared import working_plugins

    return {
        "guide": {name: _summary(_read(name).partition("\n\n")[2]) for name in _guides()},
        "plugin": {p.name: _summary(inspect.cleandoc(p.doc)) for p in working_plugins()},
    }


def contents() -> str:
    sections = ["# The Corbie manual", _START]
    for kind, pages in summaries().items():
        lines = (f"- `{name}`: {summary}" for name, summary in pages.items())
        sections += f"## {kind.title()}s", "\n".join(lines)
    return "\n\n".join(sections) + "\n"


def page(asked: str) -> str:
    """A page in Markdown, by its name, a link to it, or one of its calls. Raises `UnknownName`.

    A guide and a plugin of one name make one page.
    """
    name = re.sub(r"^(docs/)?(plugins/)?|[.#].*", "", asked.strip())
    guide = re.sub(r"[\s_]+", "-", name.lower())
    parts = [_read(guide)] if guide in _guides() else []
    if plugin := plugin_named(name) or plugin_named(guide):
        from corbie.authoring.plugin_pages import plugin_page

        parts.append(plugin_page(plugin))
    if not parts:
        from difflib import get_close_matches

        names = list(dict.fromkeys((*_guides(), *plugin_names())))
        near = get_close_matches(guide[:80], names, 1) or [
            n for n in names if guide in n.split("-")
        ]
        advice = f'did you mean "{near[0]}"?' if near else f"the pages are {', '.join(names)}"
        raise UnknownName(f"the manual has no page {quote(asked)}; {advice}")
    return "\n".join(parts)


def _guides() -> list[str]:
    found = {path.stem for path in _PAGES.glob("*.md")}
    return [*filter(found.__contains__, _READING_ORDER), *sorted(found - {*_READING_ORDER})]


def _read(name: str) -> str:
    """Without its pictures, which neither a terminal nor a model can open."""
    return _PICTURE.sub("", (_PAGES / f"{name}.md").read_text(encoding="utf-8"))


def _summary(text: str) -> str:
    paragraph = " ".join(text.strip().partition("\n\n")[0].split())
    return re.split(r"(?<=\.) ", paragraph, maxsplit=1)[0]
