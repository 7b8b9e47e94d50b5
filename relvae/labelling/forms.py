"""A round as a table to fill in, and as a page that shows its images and needs no other file."""

import base64
import io
from collections.abc import Mapping, Sequence

import jinja2
import numpy as np
from PIL import Image

from relvae.images import pixels
from relvae.labelling.rounds import Question
from relvae.relations import FactorKind

LARGEST_SIDE = 640
SMALLEST_JPEG = 160  # JPEG would blur a smaller image.
WANTED = {None: "class", FactorKind.TAG: "tags, as a;b or none,", FactorKind.MEASUREMENT: "number"}

PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{{ table }}</title>
<style>
body { font: 16px system-ui, sans-serif; margin: 1em; --width: min({{ 640 if pairs else 320 }}px, 100%); }
main { display: grid; gap: 2em; grid-template-columns: repeat(auto-fill, minmax(var(--width), 1fr)); }
section div { display: flex; gap: 0.5em; }
h2 { font-size: 1em; margin: 0 0 0.3em; }
figure { flex: 1; min-width: 0; margin: 0; overflow-wrap: anywhere; }
img { width: 100%; max-height: 480px; object-fit: contain; }
</style>
<h1>{{ questions | length }} {{ "pairs to judge" if pairs else "images to label" }}</h1>
{% if pairs %}
<p>In the column <b>winner</b> of {{ table }}, write <b>left</b> or <b>right</b> for the greater image, or <b>tie</b>.
The greater one has more of what you are ranking, such as disease. The model will give it the higher score.
{% else %}
<p>Write each image's {{ wanted }} in the column <b>label</b> of {{ table }}.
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
    names, answer = (("left", "right"), "winner") if len(questions[0].names) == 2 else (("file",), "label")
    if any(question.split for question in questions):
        return [(*names, "split", answer), *((*question.names, question.split, "") for question in questions)]
    return [(*names, answer), *((*question.names, "") for question in questions)]


def page(
    questions: Sequence[Question],
    pictures: Mapping[str, str],
    classes: Sequence[object],
    table_name: str,
    kind: FactorKind | None,
) -> str:
    """The HTML page, given each image's `data_address`. It shows no prediction, which would sway the answers."""
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(PAGE)
    pairs = len(questions[0].names) == 2
    return template.render(
        questions=questions, pictures=pictures, classes=classes, table=table_name, pairs=pairs, wanted=WANTED[kind]
    )


def data_address(image: np.ndarray) -> str:
    """An image (C, H, W) as a URL that holds it."""
    content, media_type = encoded(image, LARGEST_SIDE)
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def encoded(image: np.ndarray, largest_side: int) -> tuple[bytes, str]:
    """An image (C, H, W) as a file that a browser shows, and its media type."""
    picture = Image.fromarray(pixels.viewable(image[None])[0].transpose(1, 2, 0))
    picture.thumbnail((largest_side, largest_side))
    kind = "png" if max(picture.size) < SMALLEST_JPEG else "jpeg"
    file = io.BytesIO()
    picture.save(file, kind, quality=88)
    return file.getvalue(), f"image/{kind}"
