"""A round as a table to fill in, and as a page that shows its images and needs no other file."""

import base64
import io
from collections.abc import Sequence

import jinja2
import numpy as np
from PIL import Image

from relvae.reading import pixels
from relvae.reading.pixels import Scale
from relvae.reading.sources.source import Source
from relvae.suggestion.rounds import Question

LARGEST_SIDE = 640

PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{{ table }}</title>
<style>
body { font: 16px system-ui, sans-serif; margin: 2em; }
main { display: grid; gap: 2em; grid-template-columns: repeat(auto-fill, minmax({{ 640 if pairs else 320 }}px, 1fr)); }
section div { display: flex; gap: 0.5em; }
h2 { font-size: 1em; margin: 0 0 0.3em; }
figure { flex: 1; margin: 0; overflow-wrap: anywhere; }
img { width: 100%; max-height: 480px; object-fit: contain; }
</style>
<h1>{{ questions | length }} {{ "pairs to judge" if pairs else "images to label" }}</h1>
{% if pairs %}
<p>In the column <b>winner</b> of {{ table }}, write <b>left</b> or <b>right</b> for the greater image, or <b>tie</b>.
{% else %}
<p>Write each image's class in the column <b>label</b> of {{ table }}.
{% if classes %}The classes so far are {{ classes | join(", ") }}.{% endif %}
{% endif %}
Leave a row empty if you cannot tell.</p>
<main>
{% for question in questions %}
<section><h2>Row {{ loop.index + 1 }}</h2><div>
{% for name in question.names %}
<figure><img src="{{ pictures[name] }}" alt="{{ name }}">
<figcaption>{{ loop.cycle("left: ", "right: ") if pairs }}{{ name }}</figcaption></figure>
{% endfor %}
</div></section>
{% endfor %}
</main></html>
"""


def table(questions: Sequence[Question]) -> list[tuple[str, ...]]:
    """The header and the rows, whose last column is empty."""
    if len(questions[0].names) == 2:
        return [("left", "right", "winner"), *((*question.names, "") for question in questions)]
    if any(question.split for question in questions):
        return [("file", "split", "label"), *((*question.names, question.split, "") for question in questions)]
    return [("file", "label"), *((*question.names, "") for question in questions)]


def page(
    questions: Sequence[Question], source: Source, scale: Scale, classes: Sequence[object], table_name: str
) -> str:
    """The HTML page. It shows no prediction, which would sway the answers."""
    names = list(dict.fromkeys(name for question in questions for name in question.names))
    readers = source.images.readers(np.array([source.find(name) for name in names]), scale)
    pictures = {names[place]: _data_address(read()) for place, read in readers}
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(PAGE)
    pairs = len(questions[0].names) == 2
    return template.render(questions=questions, pictures=pictures, classes=classes, table=table_name, pairs=pairs)


def _data_address(image: np.ndarray) -> str:
    picture = Image.fromarray(pixels.viewable(image[None])[0].transpose(1, 2, 0))
    picture.thumbnail((LARGEST_SIDE, LARGEST_SIDE))
    kind = "png" if max(picture.size) < LARGEST_SIDE / 4 else "jpeg"  # JPEG would blur a small image.
    picture.save(file := io.BytesIO(), kind, quality=88)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
