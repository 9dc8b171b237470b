"""Fill in the parameters that a docstring leaves to "those of" another class."""

import re
from typing import Any

import griffe


def documented(cls: griffe.Class) -> dict[str, griffe.DocstringParameter]:
    own = {
        parameter.name: parameter
        for section in cls.docstring.parsed
        if isinstance(section, griffe.DocstringSectionParameters)
        for parameter in section.value
    }
    other = re.search(r"those\s+of\s+`(\w+)`", cls.docstring.value)
    return documented(cls.package[other[1]]) | own if other else own


class SharedParameters(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        for cls in pkg.classes.values():
            known, sections = documented(cls), cls.docstring.parsed
            listed = [known[p.name] for p in cls.parameters if p.name in known]
            sections[:] = [
                s for s in sections if not isinstance(s, griffe.DocstringSectionParameters)
            ]
            if listed:
                sections.insert(1, griffe.DocstringSectionParameters(listed))
