"""Explains the report's terms where they first appear, in the sentences of the manual's glossary."""

import re
from pathlib import Path

from markupsafe import Markup

GLOSSARY = Path(__file__).with_name("glossary.md")  # A copy of docs/glossary.md, which is not installed.


def entries() -> dict[tuple[str, ...], str]:
    """Each meaning, by the spellings of its term."""
    rows = re.findall(r"^\| (\*\*.+?) \| (.+) \|$", GLOSSARY.read_text(encoding="utf-8"), re.MULTILINE)
    return {tuple(re.findall(r"\*\*(.+?)\*\*", terms)): meaning.replace("`", "") for terms, meaning in rows}


class Explainer:
    """A template's filter, which follows a part of the page with the terms that no earlier part has used."""

    def __init__(self) -> None:
        self._unexplained = entries()

    def __call__(self, part: str) -> Markup:
        prose = Markup(re.sub(r"<pre>.*?</pre>", "", part, flags=re.DOTALL)).striptags()
        lines = []
        for spellings in list(self._unexplained):
            if used := next((term for term in spellings if _occurs(term, prose)), None):
                lines.append(Markup("<b>{}</b>: {}").format(used, self._unexplained.pop(spellings)))
        return Markup(part) + (Markup('<p class="note terms">{}</p>').format(Markup(" ").join(lines)) if lines else "")


def _occurs(term: str, prose: str) -> bool:
    ending = "" if term.endswith("/") else r"s?(?![\w-])"
    return re.search(rf"(?<![\w-]){re.escape(term)}{ending}", prose, re.IGNORECASE if term.islower() else 0) is not None
