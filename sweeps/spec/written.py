"""A spec's single values as people write them, each turned into its one canonical form."""

import re
import unicodedata
from typing import Any

from relvae.parsing.documents import FieldError
from relvae.parsing.fields import one_of
from sweeps.spec.ranges import canonical

RESERVED_NAMES = ("mlartifacts", "mlflow.db")
SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def check_name(name: Any) -> str:
    name = unicodedata.normalize("NFC", str(name or ""))
    if not re.fullmatch(r"\w([\w .+=@-]{0,78}\w)?", name) or ".." in name:
        raise FieldError(
            (),
            f"{name!r} cannot name a sweep's folder. Use up to 80 letters, digits, spaces, '.', '-' and '_'.",
        )
    if name.lower().startswith(RESERVED_NAMES):
        raise FieldError((), f"'{name}' is kept for MLflow's own files. Choose another name.")
    return name


def _metric(value: Any) -> str:
    """A metric's name with `val/`. Whether there is such a metric depends on the data, so the preflight says."""
    if not isinstance(value, str) or not value.strip():
        raise ValueError("needs a metric's name, such as val/zero_shot_f1")
    split, _, metric = value.strip().partition("/")
    if split.lower() == "test":
        raise ValueError(f"choosing on test images would bias every reported figure. Use val/{metric}")
    return f"val/{metric if split.lower() == 'val' else value.strip()}"


def objective_names(value: Any) -> str | list[str]:
    written = value if isinstance(value, list) else [value]
    metrics = [_metric(item) for item in written]
    has_repeats = len({metric.lower() for metric in metrics}) < len(metrics)
    if len(metrics) not in (1, 2) or has_repeats:
        raise ValueError("needs one metric or two different ones, such as [val/zero_shot_f1, val/rpm_accuracy]")
    return metrics[0] if len(metrics) == 1 else metrics


def seconds_in(text: str) -> float:
    """A duration in seconds. Each number needs its unit: 8:00 is eight minutes to Slurm, and hours to others."""
    part = r"(\d+(?:\.\d+)?) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?) *"
    if not re.fullmatch(f"(?:{part})+", text.lower()):
        raise ValueError(f"needs a time with its unit, such as 8h, 90m or 1h30m, not {text!r:.80}")
    seconds = 0.0
    for number, unit in re.findall(part, text.lower()):
        seconds += float(number) * SECONDS_IN[unit[0]]
    return seconds


def duration(value: Any) -> str:
    if not seconds_in(str(value).strip()):
        raise ValueError("must be longer than 0. For no limit, leave it out")
    return str(value).strip()


def points_or_name(value: Any) -> list[dict[str, Any]] | str:
    if isinstance(value, str) and value:
        return check_name(value)
    points = [value] if isinstance(value, dict) else value or []
    if not (isinstance(points, list) and all(isinstance(point, dict) for point in points)):
        raise ValueError("needs a list of values, such as [{beta: 0.4}], or an earlier sweep's name")
    return [canonical_fields(point) for point in points]


def canonical_fields(fields: dict[str, Any]) -> dict[str, Any]:
    return {field: canonical(field, value, (field,)) for field, value in fields.items()}


direction = one_of(
    ("maximise", "minimise"), {"maximize": "maximise", "max": "maximise", "minimize": "minimise", "min": "minimise"}
)


def or_empty(value: Any) -> Any:
    return {} if value is None else value


def without_nulls(value: Any) -> Any:
    """The mapping without its nulls, so that `--set search.beta=null` takes a field out."""
    if not isinstance(value, dict):
        return or_empty(value)
    return {key: item for key, item in value.items() if item is not None}


def or_off(value: Any) -> Any:
    return None if str(value).lower() in ("none", "false", "off", "no") else value
