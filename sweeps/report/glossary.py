"""Explains the report's terms where they first appear, in the sentences of the manual's glossary."""

import re
from collections.abc import Iterable
from pathlib import Path

from markupsafe import Markup

from relvae.relations import Relation

GLOSSARY = Path(__file__).with_name("glossary.md")  # A copy of docs/glossary.md, which is not installed.
TERMS = Markup('<details class="note terms"><summary>Terms: {terms}</summary><dl>{rows}</dl></details>')
ROW = Markup("<dt>{}</dt><dd>{}</dd>")


def entries() -> dict[tuple[str, ...], str]:
    """Each meaning, by the spellings of its term."""
    rows = re.findall(r"^\| (\*\*.+?) \| (.+) \|$", GLOSSARY.read_text(encoding="utf-8"), re.MULTILINE)
    return {tuple(re.findall(r"\*\*(.+?)\*\*", terms)): meaning.replace("`", "") for terms, meaning in rows}


def relations(names: Iterable[str]) -> list[str]:
    """A sentence on each of these relations that the glossary has, for pictures that are titled with them."""
    meanings = entries()
    predicates = dict.fromkeys(Relation.parse(name).predicate for name in names)
    return [f"{name}: {meanings[name,]}" for name in predicates if (name,) in meanings]


class Explainer:
    """A template's filter, which follows a part of the page with a list of the terms that no earlier part has used."""

    def __init__(self) -> None:
        self._unexplained = entries()

    def __call__(self, part: str) -> Markup:
        prose = Markup(re.sub(r"<pre>.*?</pre>", "", part, flags=re.DOTALL)).striptags()
        meanings = {}
        for spellings in list(self._unexplained):
            used = [term for term in spellings if _occurs(term, prose)]
            if used:
                meanings[used[0]] = self._unexplained.pop(spellings)
        if not meanings:
            return Markup(part)
        rows = Markup().join(ROW.format(term, meaning) for term, meaning in meanings.items())
        return Markup(part) + TERMS.format(terms=", ".join(meanings), rows=rows)


def _occurs(term: str, prose: str) -> bool:
    ending = "" if term.endswith("/") else r"s?(?![\w-])"
    flags = re.IGNORECASE if term.islower() else re.NOFLAG
    return re.search(rf"(?<![\w-]){re.escape(term)}{ending}", prose, flags) is not None
