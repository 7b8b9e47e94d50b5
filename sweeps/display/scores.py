"""One run's scores, as `train`, `evaluate` and `rerun` print them."""

from pathlib import Path

from relvae.evaluation import catalogue
from relvae.metrics import LEAD, LEAD_MARGIN, MAJORITY, REFERENCE, Metrics, built_in, family, is_headline
from relvae.runs.folders import METRICS
from sweeps.display import tables
from sweeps.results.wording import number

MAIN = ("probe_accuracy", "probe_kappa", "probe_r2", "zero_shot_f1", "rpm_accuracy", "rpm_wren_accuracy")


def show(metrics: Metrics) -> None:
    """Every score, with its references beside it."""
    _show_table(metrics, _names(metrics))


def show_trained(metrics: Metrics, out: Path) -> None:
    """Whether the model is ahead of the plain probe, and then the scores that say most about its use."""
    names = _names(metrics)
    if verdict := comparison(metrics, [name for name in names if family(name) in MAIN]):
        print(f"\n{verdict}\n")
    _show_table(metrics, list(filter(_says_much, names)) or names)
    print(f"\nSaved in {out}, with every score in {METRICS}.")


def comparison(metrics: Metrics, names: list[str]) -> str:
    """A sentence for each of these metrics that has a reference. Those in which the plain probe wins come first."""
    sentences = []
    for name in names:
        if (lead := metrics.get(f"test/{LEAD}/{name}")) is not None:
            margin = metrics[f"test/{LEAD_MARGIN}/{name}"]
            who = "The plain probe is ahead of this model" if lead < 0 else "This model is ahead of the plain probe"
            noise = ", which is within the noise" if abs(lead) <= margin else ""
            sentence = f"{who} in {name} by {abs(lead):.3f} ± {margin:.3f}{noise}."
            sentences.append((lead, sentence if lead else f"This model ties with the plain probe in {name}."))
    if not sentences:
        return ""
    meaning = "The plain probe reads the same inputs without relvae. ± is a 95% interval over the test images."
    return "\n".join([*(sentence for _, sentence in sorted(sentences)), meaning])


def _names(metrics: Metrics) -> list[str]:
    spreads = {f"{name}_std" for name in metrics}
    names = (name.partition("/")[2] for name in metrics if is_headline(name) and name not in spreads)
    scores = (name for name in names if family(name) not in (REFERENCE, MAJORITY, LEAD, LEAD_MARGIN))
    return catalogue.in_order(list(dict.fromkeys(scores)))


def _says_much(name: str) -> bool:
    return built_in(name) is None or family(name) in MAIN or name.startswith(("probe_", "relation_accuracy"))


def _show_table(metrics: Metrics, names: list[str]) -> None:
    def cell(name: str) -> str:
        spread = f" (sd {metrics[f'{name}_std']:.3f})" if metrics.get(f"{name}_std") else ""
        return number(metrics.get(name)) + spread

    def trivial(name: str) -> str:
        floor = metric.floor if (metric := built_in(name)) else None
        return cell(f"test/{MAJORITY}/{name}") or number(floor and floor.score)

    columns = {
        "metric": names,
        "val": [cell(f"val/{name}") for name in names],
        "test": [cell(f"test/{name}") for name in names],
        "plain probe on test": [cell(f"test/{REFERENCE}/{name}") for name in names],
        "trivial": [trivial(name) for name in names],
    }
    filled = {header: cells for header, cells in columns.items() if any(cells)}
    view = tables.table(*filled)
    for row in zip(*filled.values(), strict=True):
        view.add_row(*row)
    tables.console().print(view)
