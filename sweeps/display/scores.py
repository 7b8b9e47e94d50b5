"""One run's scores, as `train`, `evaluate` and `rerun` print them."""

from pathlib import Path

from relvae.evaluation import catalogue
from relvae.metrics import Metrics, is_headline
from sweeps.display import tables
from sweeps.results.wording import number


def show(metrics: Metrics) -> None:
    def cell(name: str) -> str:
        spread = f" (sd {metrics[f'{name}_std']:.3f})" if f"{name}_std" in metrics else ""
        return number(metrics.get(name)) + spread

    spreads = {f"{name}_std" for name in metrics}
    names = [name.partition("/")[2] for name in metrics if is_headline(name) and name not in spreads]
    view = tables.table("metric", "value", "metric", "value")
    for name in catalogue.in_order(list(dict.fromkeys(names))):
        view.add_row(f"val/{name}", cell(f"val/{name}"), f"test/{name}", cell(f"test/{name}"))
    tables.console().print(view)


def show_trained(metrics: Metrics, out: Path) -> None:
    show(metrics)
    print(f"\nSaved in {out}")
