"""Generate the bodies of the API, bibliography and data set pages as plain Markdown."""

import importlib
import inspect
from collections.abc import Callable, Iterator
from importlib.resources import files
from typing import Any

from tools import markup
from tools.site import reference
from tools.site.reference import MARKER


def _format_call(name: str, value: Any) -> str:
    """Return the last part of ``name`` with the parameters of ``value``, without annotations."""
    name = name.rpartition(".")[2]
    if not reference.has_call(value):
        return name
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def _format_entries(name: str, value: Any) -> Iterator[str]:
    """Yield Markdown for a public object, and for the members of a module or class."""
    if inspect.isroutine(value) or inspect.isclass(value) or isinstance(value, property):
        text = f"{_format_call(name, value)}\n\n{inspect.getdoc(value)}"
        yield f"{markup.format_anchor(name)}\n\n## {name}\n\n```text\n{text}\n```"
    members = reference.collect_public_names(value) if inspect.ismodule(value) else {}
    if inspect.isclass(value):
        members = {key: item for key, item in vars(value).items() if not key.startswith("_")}
    for key, member in members.items():
        yield from _format_entries(f"{name}.{key}", member)


def _generate_api() -> str:
    return "\n\n".join(_format_entries("mlebook", importlib.import_module("mlebook")))


def _generate_bibliography() -> str:
    return reference.format_bibliography(markup.format_anchor("{key}"))


def _generate_datasets() -> str:
    catalogue = files("mlebook.datasets").joinpath("catalogue.md").read_text(encoding="utf-8")
    return markup.add_heading_anchors(catalogue.strip())


GENERATORS: dict[str, Callable[[], str]] = {
    "api.md": _generate_api,
    "bibliography.md": _generate_bibliography,
    "datasets.md": _generate_datasets,
}


def regenerate_page(name: str, text: str) -> str:
    """Return the page ``name`` with everything after its marker generated afresh."""
    return f"{text.partition(MARKER)[0]}{MARKER}\n\n{GENERATORS[name]()}\n"
