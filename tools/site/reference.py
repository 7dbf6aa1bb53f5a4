"""Write the bodies of the API reference and the bibliography, as Markdown."""

import importlib
import inspect
import re
from collections.abc import Iterator
from dataclasses import is_dataclass
from types import ModuleType
from typing import Any

from pybtex.backends.plaintext import Backend
from pybtex.database import parse_file
from pybtex.richtext import Text

from mlebook import Parameter
from tools.notebooks import BOOK

MARKER = "<!-- tools.refresh generates the rest of this page. -->"


def collect_public_names(module: ModuleType) -> dict[str, Any]:
    """What a module exports: its ``__all__``, or else what it defines without an underscore."""
    defined = [
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", None) == module.__name__
    ]
    return {name: getattr(module, name) for name in getattr(module, "__all__", defined)}


def has_call(value: Any) -> bool:
    """Whether a reader calls this. Errors, and the dataclasses of results, are only received."""
    if inspect.isclass(value) and issubclass(value, Exception):
        return False
    return callable(value) and (value is Parameter or not is_dataclass(value))


def _format_entries(module: ModuleType, names: dict[str, Any], public: list[Any]) -> Iterator[str]:
    for name, value in names.items():
        directive = f".. autofunction:: {module.__name__}.{name}"
        if inspect.isclass(value):
            # A method is listed once, under the most general public class that has it.
            listed = [
                base.__name__
                for base in value.__mro__[1:]
                if base in public or not base.__module__.startswith("mlebook")
            ]
            shared = any(base in public for base in value.__mro__[1:])
            directive = f".. autoclass:: {module.__name__}.{name}\n   :members:"
            if not shared:
                directive += f"\n   :inherited-members: {', '.join(listed)}"
        if callable(value):
            yield f"```{{eval-rst}}\n{directive}\n```"


def _format_colours(names: dict[str, Any]) -> Iterator[str]:
    """A table of a module's colours, if it has any. They are its only constants."""
    rows = [
        f'| `{name}` | <span class="swatch" style="background: {value}"></span> `{value}` |'
        for name, value in names.items()
        if isinstance(value, str)
    ]
    if rows:
        yield "\n".join(["| Constant | Colour |", "|---|---|", *rows])


def format_api() -> str:
    """An entry for every public name of the package and of the modules that it exports."""
    package = importlib.import_module("mlebook")
    names = collect_public_names(package)
    public = [value for value in names.values() if inspect.isclass(value)]
    sections: dict[str, dict[str, Any]] = {"Classes": {}, "Built-in models": {}, "Functions": {}}
    for name, value in names.items():
        if inspect.isclass(value):
            is_built_in = any(base.__name__ == "Model" for base in value.__mro__[1:])
            sections["Built-in models" if is_built_in else "Classes"][name] = value
        elif callable(value):
            sections["Functions"][name] = value
    parts = []
    for title, members in sections.items():
        parts += [f"## {title}", *_format_entries(package, members, public)]
    for name, module in names.items():
        if inspect.ismodule(module):
            parts += [f"## mle.{name}", f"```{{eval-rst}}\n.. automodule:: {module.__name__}\n```"]
            members = collect_public_names(module)
            parts += [*_format_colours(members), *_format_entries(module, members, public)]
    return "\n\n".join(parts)


def _convert_latex(latex: str) -> str:
    """BibTeX's text as Unicode that Markdown leaves alone."""
    return re.sub(r"([*_<\[\]$`])", r"\\\1", Text.from_latex(latex).render(Backend()))


def _format_reference(entry: Any) -> str:
    field = {name.lower(): _convert_latex(value) for name, value in entry.fields.items()}
    people = [
        _convert_latex(str(p)) for p in entry.persons.get("author") or entry.persons["editor"]
    ]
    authors = " and ".join(filter(None, [", ".join(people[:-1]), people[-1]]))
    container = field.get("journal") or field.get("booktitle")
    title = field["title"] if container else f"*{field['title']}*"
    issue = f"({field['number']})" if "number" in field else ""
    details = [
        f"*{container}*" if container else "",
        f"{field['edition']} edition" if "edition" in field else "",
        field.get("volume", "") + issue,
        *map(field.get, ("pages", "publisher", "institution", "school", "howpublished", "note")),
    ]
    sentences = [f"{authors} ({field['year']})", title, ", ".join(filter(None, details))]
    text = " ".join(s if s.endswith(("?", ".")) else f"{s}." for s in sentences if s)
    if "doi" in field:
        return f"{text} [doi:{field['doi']}](<https://doi.org/{entry.fields['doi']}>)"
    return f"{text} <{entry.fields['url']}>" if "url" in field else text


def format_bibliography(label: str = "({key})=\n") -> str:
    """Every entry of references.bib, by author and year, each after a label made of its key."""
    entries = parse_file(BOOK / "references.bib", encoding="utf-8").entries
    references = {key: _format_reference(entry) for key, entry in entries.items()}
    ordered = sorted(references, key=lambda key: references[key].lower())
    return "\n\n".join(label.format(key=key) + references[key] for key in ordered)
