"""Verdicts on the paper's claims, from the confirmation runs of whichever MNIST cells can decide them.

Each claim is a list of comparisons between a 95% interval and a threshold. It holds if every interval lies
on the claimed side, fails if one lies on the other side, and is otherwise undecided.

    python -m benchmarks.claims runs/study-transductive
"""

import math
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sweeps.record.journal import Record
from sweeps.results.intervals import Estimate, difference, estimate
from sweeps.results.standings import Standing, Standings, standings

F1 = "zero_shot_f1"
RPM = "rpm_accuracy"
INFORMATION = "mi_joint"
NONE = ()
EQ = ("Eq",)
EQ_GR = ("Eq", "Gr")
ALL = ("Eq", "Gr", "Su")
NEGLIGIBLE = 0.02
MARKED = 0.05
CLAIMS = {
    "T1": "DC with semi-supervision passes 0.90 zero-shot",
    "T2": "no supervision stays under 0.76, alike for both decoders",
    "T3": "NTN+ stays under 0.80",
    "T4": "{Eq} alone lifts DC over the baseline, and not NTN+",
    "T5": "adding Gr lifts DC markedly, and not NTN+",
    "T6": "DC beats the baseline and NTN+ in every exclusion setting",
    "T7": "NTN+ varies more over seeds in {Eq, Gr, Su}",
    "I1": "semi-supervision lowers RPM error",
    "I2": "without supervision, higher β raises RPM error",
    "I3": "more relations raise RPM error for DC, and not for NTN+",
    "I4": "more relations raise the digit information captured with NTN+",
}


@dataclass(frozen=True)
class Comparison:
    what: str
    measured: Estimate
    above: float = -math.inf
    below: float = math.inf

    @property
    def verdict(self) -> str:
        margin = math.inf if self.measured.margin is None else self.measured.margin
        low = self.measured.mean - margin
        high = self.measured.mean + margin
        if self.above < low and high < self.below:
            return "holds"
        if high < self.above or self.below < low:
            return "fails"
        return "undecided"

    def __str__(self) -> str:
        bounds = []
        if math.isfinite(self.above):
            bounds.append(f"over {self.above:g}")
        if math.isfinite(self.below):
            bounds.append(f"under {self.below:g}")
        return f"{self.what}: {self.measured}, claimed {' and '.join(bounds)} ({self.verdict})"


@dataclass(frozen=True)
class Claim:
    name: str
    text: str
    verdict: str
    evidence: list[Comparison]


class _Setting:
    """The cells that differ only in context and decoder, and that measured `metric`."""

    def __init__(self, results: list[Standing], metric: str) -> None:
        self.metric = metric
        self.results = [result for result in results if result.values(f"test/{metric}")]

    def cells(self, contexts: tuple[tuple[str, ...], ...], decoders: tuple[str, ...] = ("dc", "ntn")) -> list[Standing]:
        chosen = []
        for result in self.results:
            config = result.cell.config
            uses_decoder = bool(config.context) or self.metric == F1
            if config.context in contexts and (config.decoder in decoders or not uses_decoder):
                chosen.append(result)
        return chosen

    def best(self, contexts: tuple[tuple[str, ...], ...], decoders: tuple[str, ...] = ("dc", "ntn")) -> Standing | None:
        """The best of those cells on validation images."""
        return max(
            self.cells(contexts, decoders),
            key=lambda r: statistics.fmean(r.values(f"val/{self.metric}")),
            default=None,
        )

    def cell(self, context: tuple[str, ...], decoder: str) -> Standing | None:
        return self.best((context,), (decoder,))

    def level(self, result: Standing | None, **bounds: float) -> Comparison | None:
        if not result:
            return None
        return Comparison(result.cell.name, estimate(result.values(f"test/{self.metric}")), **bounds)

    def gap(self, a: Standing | None, b: Standing | None, **bounds: float) -> Comparison | None:
        if not (a and b):
            return None
        gap = difference(a.values(f"test/{self.metric}"), b.values(f"test/{self.metric}"))
        return Comparison(f"{a.cell.name} − {b.cell.name}", gap, **bounds)

    def spread(self, a: Standing | None, b: Standing | None) -> Comparison | None:
        """The log of the ratio of variances, with the F distribution's interval."""
        from scipy.special import fdtri

        if not (a and b):
            return None
        of_a = a.values(f"test/{self.metric}")
        of_b = b.values(f"test/{self.metric}")
        if len(set(of_a)) < 2 or len(set(of_b)) < 2:
            return None
        ratio = math.log(statistics.variance(of_a) / statistics.variance(of_b))
        degrees_of_freedom = (len(of_a) - 1, len(of_b) - 1)
        low = ratio - math.log(fdtri(*degrees_of_freedom, 0.975))
        high = ratio - math.log(fdtri(*degrees_of_freedom, 0.025))
        what = f"log of the variance of {a.cell.name} over that of {b.cell.name}"
        return Comparison(what, Estimate((low + high) / 2, (high - low) / 2), above=0)


def _settings(results: list[Standing], metric: str, varying: set[str]) -> list[_Setting]:
    groups = defaultdict(list)
    for result in results:
        fixed = {field: value for field, value in result.cell.choices.items() if field not in varying}
        groups[repr(fixed)].append(result)
    return [_Setting(group, metric) for group in groups.values()]


def _comparisons(results: list[Standing]) -> Iterator[tuple[str, list[Comparison | None]]]:
    """Each claim's comparisons. A list with a None in it lacks a cell, and so says nothing."""
    supervised = (EQ, EQ_GR, ALL)
    paper = {"context", "decoder"}
    whole = _Setting(results, F1)
    yield "T1", [whole.level(whole.best(supervised, ("dc",)), above=0.90)]
    yield "T3", [whole.level(result, below=0.80) for result in whole.cells(supervised, ("ntn",))]
    for setting in _settings(results, F1, paper):
        dc = {context: setting.cell(context, "dc") for context in (NONE, *supervised)}
        ntn = {context: setting.cell(context, "ntn") for context in (NONE, *supervised)}
        levels = [setting.level(baseline, below=0.76) for baseline in (dc[NONE], ntn[NONE])]
        yield "T2", [*levels, setting.gap(dc[NONE], ntn[NONE], above=-MARKED, below=MARKED)]
        yield "T4", [setting.gap(dc[EQ], dc[NONE], above=0), setting.gap(ntn[EQ], ntn[NONE], below=NEGLIGIBLE)]
        yield "T5", [setting.gap(dc[EQ_GR], dc[EQ], above=MARKED), setting.gap(ntn[EQ_GR], ntn[EQ], below=MARKED)]
        best = setting.best(supervised, ("dc",))
        rivals = [setting.best((NONE,)), setting.best(supervised, ("ntn",))]
        yield "T6", [setting.gap(best, rival, above=0) for rival in rivals]
        yield "T7", [setting.spread(ntn[ALL], dc[ALL])]
    for setting in _settings(results, RPM, paper):
        yield "I1", [setting.gap(result, setting.best((NONE,)), above=0) for result in setting.cells(supervised)]
        drops = {decoder: (setting.cell(EQ, decoder), setting.cell(ALL, decoder)) for decoder in ("dc", "ntn")}
        yield "I3", [setting.gap(*drops["dc"], above=0), setting.gap(*drops["ntn"], below=NEGLIGIBLE)]
    for setting in _settings(results, RPM, {"beta"}):
        by_beta = sorted(setting.cells((NONE,)), key=lambda result: result.cell.config.beta)
        if len(by_beta) > 1:
            yield "I2", [setting.gap(by_beta[0], by_beta[-1], above=0)]
    for setting in _settings(results, INFORMATION, paper):
        yield "I4", [setting.gap(setting.cell(ALL, "ntn"), setting.cell(EQ, "ntn"), above=0)]


def verdicts(ranking: Standings) -> list[Claim]:
    results = [
        result
        for result in ranking.results
        if result.complete
        and result.cell.config.dataset == "mnist"
        and result.cell.config.label_budget is None
        and not result.cell.config.view_weight
        and not result.cell.search.keys() & {"context", "decoder", "dataset", "view_weight"}
    ]
    evidence: dict[str, list[Comparison]] = defaultdict(list)
    for name, comparisons in _comparisons(results):
        if all(comparisons):
            evidence[name] += filter(None, comparisons)
    claims = []
    for name, text in CLAIMS.items():
        outcomes = [comparison.verdict for comparison in evidence[name]]
        if outcomes:
            worst = min(outcomes, key=["fails", "undecided", "holds"].index)
            claims.append(Claim(name, text, worst, evidence[name]))
    return claims


def show(folder: Path) -> None:
    claims = verdicts(standings(Record.read(folder)))
    for claim in claims:
        print(f"{claim.name} {claim.verdict}: {claim.text}", *claim.evidence, sep="\n    ")
    if not claims:
        print(f"{folder} decides no claim: that takes confirmed cells on MNIST, with all labels and no views.")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        show(Path(argument))
