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

F1, RPM, INFORMATION = "zero_shot_f1", "rpm_accuracy", "mi_joint"
NONE, EQ, EQ_GR, ALL = (), ("Eq",), ("Eq", "Gr"), ("Eq", "Gr", "Su")
NEGLIGIBLE, MARKED = 0.02, 0.05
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
        low, high = self.measured.mean - margin, self.measured.mean + margin
        if self.above < low and high < self.below:
            return "holds"
        return "fails" if high < self.above or self.below < low else "undecided"

    def __str__(self) -> str:
        bounds = [
            f"{word} {bound:g}" for word, bound in (("over", self.above), ("under", self.below)) if math.isfinite(bound)
        ]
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
        return [
            result
            for result in self.results
            if (config := result.cell.config).context in contexts
            and (config.decoder in decoders or (not config.context and self.metric != F1))
        ]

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
        return (
            Comparison(result.cell.name, estimate(result.values(f"test/{self.metric}")), **bounds) if result else None
        )

    def gap(self, a: Standing | None, b: Standing | None, **bounds: float) -> Comparison | None:
        if not (a and b):
            return None
        gap = difference(a.values(f"test/{self.metric}"), b.values(f"test/{self.metric}"))
        return Comparison(f"{a.cell.name} − {b.cell.name}", gap, **bounds)

    def spread(self, a: Standing | None, b: Standing | None) -> Comparison | None:
        """The log of the ratio of variances, with the F distribution's interval."""
        from scipy.special import fdtri

        values = [result.values(f"test/{self.metric}") for result in (a, b) if result]
        if not (a and b) or min(len(set(scores)) for scores in values) < 2:
            return None
        ratio = math.log(statistics.variance(values[0]) / statistics.variance(values[1]))
        low, high = (ratio - math.log(fdtri(len(values[0]) - 1, len(values[1]) - 1, q)) for q in (0.975, 0.025))
        what = f"log of the variance of {a.cell.name} over that of {b.cell.name}"
        return Comparison(what, Estimate((low + high) / 2, (high - low) / 2), above=0)


def _settings(results: list[Standing], metric: str, varying: set[str]) -> list[_Setting]:
    groups = defaultdict(list)
    for result in results:
        groups[repr({k: v for k, v in result.cell.choices.items() if k not in varying})].append(result)
    return [_Setting(group, metric) for group in groups.values()]


def _comparisons(results: list[Standing]) -> Iterator[tuple[str, list[Comparison | None]]]:
    """Each claim's comparisons. A list with a None in it lacks a cell, and so says nothing."""
    supervised, paper = (EQ, EQ_GR, ALL), {"context", "decoder"}
    whole = _Setting(results, F1)
    yield "T1", [whole.level(whole.best(supervised, ("dc",)), above=0.90)]
    yield "T3", [whole.level(result, below=0.80) for result in whole.cells(supervised, ("ntn",))]
    for s in _settings(results, F1, paper):
        dc, ntn = ({context: s.cell(context, decoder) for context in (NONE, *supervised)} for decoder in ("dc", "ntn"))
        levels = [s.level(baseline, below=0.76) for baseline in (dc[NONE], ntn[NONE])]
        yield "T2", [*levels, s.gap(dc[NONE], ntn[NONE], above=-MARKED, below=MARKED)]
        yield "T4", [s.gap(dc[EQ], dc[NONE], above=0), s.gap(ntn[EQ], ntn[NONE], below=NEGLIGIBLE)]
        yield "T5", [s.gap(dc[EQ_GR], dc[EQ], above=MARKED), s.gap(ntn[EQ_GR], ntn[EQ], below=MARKED)]
        best = s.best(supervised, ("dc",))
        yield (
            "T6",
            [s.gap(best, s.best((NONE,)), above=0), s.gap(best, s.best(supervised, ("ntn",)), above=0)],
        )
        yield "T7", [s.spread(ntn[ALL], dc[ALL])]
    for s in _settings(results, RPM, paper):
        yield "I1", [s.gap(result, s.best((NONE,)), above=0) for result in s.cells(supervised)]
        drops = {decoder: (s.cell(EQ, decoder), s.cell(ALL, decoder)) for decoder in ("dc", "ntn")}
        yield "I3", [s.gap(*drops["dc"], above=0), s.gap(*drops["ntn"], below=NEGLIGIBLE)]
    for s in _settings(results, RPM, {"beta"}):
        if len(by_beta := sorted(s.cells((NONE,)), key=lambda result: result.cell.config.beta)) > 1:
            yield "I2", [s.gap(by_beta[0], by_beta[-1], above=0)]
    for s in _settings(results, INFORMATION, paper):
        yield "I4", [s.gap(s.cell(ALL, "ntn"), s.cell(EQ, "ntn"), above=0)]


def verdicts(table: Standings) -> list[Claim]:
    results = [
        result
        for result in table.results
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
        if outcomes := {comparison.verdict for comparison in evidence[name]}:
            verdict = "fails" if "fails" in outcomes else "undecided" if "undecided" in outcomes else "holds"
            claims.append(Claim(name, text, verdict, evidence[name]))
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
