"""One run's scores, as `train`, `evaluate` and `rerun` print them."""

from pathlib import Path

from relvae.evaluation import catalogue
from relvae.metrics import (
    IMAGES,
    LEAD,
    LEAD_MARGIN,
    MAJORITY,
    PAIR_AUROC,
    REFERENCE,
    Metrics,
    built_in,
    family,
    floor,
    is_about_distances,
    is_headline,
    on_split,
)
from relvae.runs.folders import METRICS
from sweeps.display import tables
from sweeps.results.intervals import Estimate, over_images
from sweeps.results.probe import rival_in
from sweeps.results.wording import number

OF_OTHER_TARGETS = ("probe_average_precision", "probe_r2")  # Of tags, and of measurements.
MAIN = (
    PAIR_AUROC,
    "probe_accuracy",
    "probe_kappa",
    *OF_OTHER_TARGETS,
    "zero_shot_f1",
    "rpm_accuracy",
    "rpm_wren_accuracy",
)
BESIDE_A_SCORE = (REFERENCE, MAJORITY, LEAD, LEAD_MARGIN, "low", "high")
SPLIT_NAMES = {"val": "validation images", "test": "test images"}


def show(metrics: Metrics) -> None:
    """Every score, with its references beside it."""
    _show_table(metrics, _names(metrics))


def show_on_other_data(metrics: Metrics) -> None:
    """The scores of `evaluate --on`, which have no split."""
    scores = on_split("test", {name: value for name, value in metrics.items() if family(name) != IMAGES})
    verdict = comparison(scores, [PAIR_AUROC])
    if verdict:
        print(f"\n{verdict}\n")
    _show_table(scores, _names(scores))


def show_trained(metrics: Metrics, out: Path) -> None:
    """Whether the model is ahead of the plain probe, and then the scores that say most about its use."""
    names = _names(metrics)
    verdict = comparison(metrics, [name for name in names if family(name) in MAIN])
    if verdict:
        print(f"\n{verdict}\n")
    _show_table(metrics, list(filter(_says_much, names)) or names)
    print(f"\nSaved in {out}, with every score in {METRICS}.")


def comparison(metrics: Metrics, names: list[str]) -> str:
    """A sentence for each of these metrics that has a reference. Those in which the plain probe wins come first."""
    split = _judging_split(metrics)
    compared = [name for name in names if f"{split}/{LEAD}/{name}" in metrics]
    if not compared:
        return ""
    leads = {
        name: Estimate(metrics[f"{split}/{LEAD}/{name}"], metrics[f"{split}/{LEAD_MARGIN}/{name}"]) for name in compared
    }
    sentences = [_lead_sentence(name, leads[name]) for name in sorted(compared, key=lambda name: leads[name].mean)]
    meaning = f"± is a 95% interval over the {SPLIT_NAMES[split]}."
    if not all(map(is_about_distances, compared)):
        meaning = f"The plain probe reads the same inputs without relvae. {meaning}"
    return "\n".join([*sentences, meaning])


def _judging_split(metrics: Metrics) -> str:
    return "test" if any(name.startswith("test/") for name in metrics) else "val"


def _lead_sentence(name: str, lead: Estimate) -> str:
    rival = rival_in(name)
    if lead.mean == 0:
        return f"This model ties with {rival} in {name}."
    who = f"{rival.capitalize()} is ahead of this model" if lead.mean < 0 else f"This model is ahead of {rival}"
    noise = "" if lead.sign else ", which is within the noise"
    return f"{who} in {name} by {abs(lead)}{noise}."


def _names(metrics: Metrics) -> list[str]:
    spreads = {f"{name}_std" for name in metrics}
    names = (name.partition("/")[2] for name in metrics if is_headline(name) and name not in spreads)
    scores = (name for name in names if family(name) not in BESIDE_A_SCORE)
    return catalogue.in_order(list(dict.fromkeys(scores)))


def _says_much(name: str) -> bool:
    return (
        built_in(name) is None or family(name) in MAIN or name.startswith(("probe_", "relation_accuracy", "transfer/"))
    )


def _show_table(metrics: Metrics, names: list[str]) -> None:
    split = _judging_split(metrics)

    def cell(name: str) -> str:
        text = number(metrics.get(name))
        interval = over_images(metrics, name)
        if interval:
            text += f" ({interval})"
        if metrics.get(f"{name}_std"):
            text += f" (sd {metrics[f'{name}_std']:.3f})"
        return text

    def trivial(name: str) -> str:
        level = floor(name)
        return cell(f"{split}/{MAJORITY}/{name}") or number(level.score if level else None)

    def reference(name: str, by_distance: bool) -> str:
        return cell(f"{split}/{REFERENCE}/{name}") if is_about_distances(name) == by_distance else ""

    columns = {
        "metric": names,
        "val": [cell(f"val/{name}") for name in names],
        "test": [cell(f"test/{name}") for name in names],
        f"plain probe on {split}": [reference(name, by_distance=False) for name in names],
        f"raw features on {split}": [reference(name, by_distance=True) for name in names],
        "trivial": [trivial(name) for name in names],
    }
    filled = {header: cells for header, cells in columns.items() if any(cells)}
    view = tables.table(*filled)
    for row in zip(*filled.values(), strict=True):
        view.add_row(*row)
    tables.console().print(view)
    if any(over_images(metrics, f"{split}/{name}") for name in names):
        print("A range in brackets is the score's 95% interval over the images.")
