"""Everything about a spec that needs its data or the user's code to check, done before Ray starts."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from relvae import extensions
from relvae.backbones.extraction import Computing, Postponed
from relvae.config import RunConfig
from relvae.config.run import DATA_FIELDS
from relvae.config.transfer import SOURCE_FIELDS
from relvae.data.datasets import DataKey, Dataset
from relvae.errors import InputError, collected_notices, suggest
from relvae.evaluation import catalogue
from relvae.ingest.sources.npz import Arrays
from relvae.metrics import METRICS, built_in
from relvae.models.source import SourceModel
from relvae.parsing.documents import FieldError
from relvae.progress import Progress
from relvae.runs import defaults, source_models
from relvae.runs.checks import check_pairs_are_used, check_run
from relvae.runs.source_models import SourceFinder, SourceKey
from sweeps.spec.cells import Cell, expand, import_paths, in_spec
from sweeps.spec.loading import Datasets, Loading
from sweeps.spec.spec import Spec
from sweeps.spec.stored import Stored


@dataclass(frozen=True)
class CheckedSweep:
    """A sweep that can run.

    Attributes:
        spec: With the objective spelled as its metric is, and its direction stated.
        cells: With the defaults that depend on their data.
        hashes: Those of each cell's datasets.
        modules: The user's own code, and `code_hashes` its hashes.
        arrays: Those that were passed in, yet to be saved.
        sources: The trained models that its runs start from.
        warnings: Those that reading and checking it gave.
    """

    spec: Spec
    cells: list[Cell]
    datasets: dict[DataKey, Dataset]
    hashes: dict[str, list[str]]
    modules: dict[str, Path]
    code_hashes: dict[str, str]
    arrays: Arrays
    sources: dict[SourceKey, SourceModel]
    warnings: tuple[str, ...] = ()

    def configs(self) -> list[RunConfig]:
        """Each cell's configs at the ends of its ranges."""
        return [config for cell in self.cells for config in cell.corners()]

    def imported_by_trials(self) -> list[str]:
        """The user's modules that a worker needs."""
        paths = {path for config in self.configs() for path in config.trial_import_paths()}
        return sorted({path.partition(":")[0] for path in paths})


def check_sweep(
    spec: Spec, stored: Stored | None, included: Mapping[str, Path], loading: Loading, progress: Progress
) -> CheckedSweep:
    """Load the data and the user's code, fit the defaults to them, and refuse whatever could not run.

    Features take long, so every cell is checked without those that the cache lacks, before any is computed.
    """
    postponed = Postponed()
    with collected_notices() as notices:
        _check_search(spec)
        checker = _Checker(spec, stored, included, loading, progress)
        checked = checker.check_all(spec, postponed)
        if postponed.was_needed:  # The objective and some defaults follow the features, so all is decided again.
            del checked  # Its stand-ins take as much memory as the features will.
            checked = checker.check_all(spec, loading.computer(checker.modules) if loading.computer else None)
    return replace(checked, warnings=tuple(dict.fromkeys(notices)))


class _Checker:
    """Checks a spec with ever more of its optional sets, which share what has been loaded."""

    def __init__(
        self, spec: Spec, stored: Stored | None, included: Mapping[str, Path], loading: Loading, progress: Progress
    ) -> None:
        self.stored = stored
        self.kept = stored.config_fields if stored else None
        self.arrays = loading.arrays
        self.progress = progress
        self.modules = extensions.own_modules(import_paths(spec, expand(spec, self.kept))) | dict(included)
        extensions.trust(self.modules.values())
        self.code_hashes = extensions.refresh(self.modules)
        self.datasets = Datasets(loading, progress, self._say_once)
        self.measures = _Measures()
        self.finder = loading.finder or SourceFinder(included)
        self._said: set[str] = set()

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.progress.say(message)

    def check_all(self, spec: Spec, compute: Computing | None) -> CheckedSweep:
        """The sweep without those optional sets that would be refused. The other cells choose the objective."""
        self.datasets.compute_features_with(compute)
        self.measures = _Measures()
        left_out = set(spec.optional_sets())
        checked = self._check(spec.without_sets(left_out))
        settled = {"objective_name": checked.spec.objective_name, "direction": checked.spec.direction}
        for name in spec.optional_sets():
            try:
                checked = self._check(spec.model_copy(update=settled).without_sets(left_out - {name}))
                left_out.remove(name)
            except InputError as error:
                self._say_once(f"Leaving out the optional cell {name}, which would be refused: {error}")
        return checked

    def _check(self, spec: Spec) -> CheckedSweep:
        datasets = self.datasets
        cells = expand(spec, self.kept, partial(self._fitting, spec))
        corners = {cell.name: cell.corners() for cell in cells}
        configs = [config for of_a_cell in corners.values() for config in of_a_cell]
        with in_spec(spec):
            self._check_runs(configs)
            measured = [self.measures.of(config, datasets.of(config)) for config in configs]
        if not all(measured):
            raise InputError(
                "there are too few labels to score a model, and so to rank trials. Label more, or use `train`."
            )
        if "objective_name" not in spec.model_fields_set:
            shared = [name for name in measured[0] if all(name in names for names in measured)]
            objective = catalogue.default_objective(shared, configs[0], datasets.of(configs[0]))
            spec = spec.model_copy(update={"objective_name": f"val/{objective}"})
        for config, names in zip(configs, measured, strict=True):
            spec = _with_objective_among(spec, names, config, datasets.of(config))
        _check_search(spec)  # Again, now that the objective is known.
        if spec.confirm_seeds:
            for winner, *_ in corners.values():
                _check_confirmation(spec, winner, datasets.of(winner), self.measures)
        hashes = {name: sorted({datasets.of(config).hash for config in ends}) for name, ends in corners.items()}
        used = {config.data_key: datasets.of(config) for config in configs}
        return CheckedSweep(spec, cells, used, hashes, self.modules, self.code_hashes, self.arrays, self.finder.found)

    def _fitting(self, spec: Spec, config: RunConfig, given: set[str]) -> dict[str, Any]:
        stored = self.stored
        written = {*spec.base, *spec.cells, *spec.search}
        inherited = self.finder.inherited(config, stated=given & written)
        config = config.replace(inherited)
        source_models.check_fields(config, self.finder.of(config))
        if stored and "dataset" in spec.cells and not any(cell.config.names_same_data(config) for cell in stored.cells):
            given = written  # What fitted the stored cells' data may not fit this.
        return inherited | defaults.fitting(config, self.datasets.of(config), {*given, *inherited})

    def _check_runs(self, configs: list[RunConfig]) -> None:
        source_models.check_freezing(configs)
        for config in configs:
            check_run(config, self.datasets.of(config))
            source_models.check_sources(config, self.datasets.of(config), self.finder.of(config))
        if not self.stored:
            for key in dict.fromkeys(config.data_key for config in configs):
                readers = [config for config in configs if config.data_key == key]
                check_pairs_are_used(readers, self.datasets.of(readers[0]))


def _check_search(spec: Spec) -> None:
    for field, bounds in spec.search.items():
        if field in spec.objective.question_fields:
            raise FieldError(
                ("search", field),
                "changes what is scored, so the search would pick the easiest test and not the best model. "
                "Put its values under cells, where each is ranked apart.",
            )
        if field in SOURCE_FIELDS.values():
            raise FieldError(("search", field), "decides other fields too, such as the decoder. Put it under cells.")
        if field in DATA_FIELDS and not bounds.choices and bounds.size > 2:
            raise FieldError(("search", field), "each of its values is another dataset. Write {choices: [...]}.")


class _Measures:
    """The metrics of each config. Trying a user's evaluation takes time, so configs that are alike share one try."""

    def __init__(self) -> None:
        self._metrics: dict[Hashable, list[str]] = {}

    def of(self, config: RunConfig, dataset: Dataset) -> list[str]:
        fields = (
            "evaluations",
            "reasoners",
            "context",
            "source_relations",
            "architecture",
            "decoder",
            "held_out",
            "has_views",
        )
        key = dataset.hash, config.values(fields)
        if key not in self._metrics:
            self._metrics[key] = catalogue.measured(config, dataset)
        return self._metrics[key]


def _with_objective_among(spec: Spec, measured: list[str], config: RunConfig, dataset: Dataset) -> Spec:
    names = [_spelled(asked, measured, config, dataset) for asked in spec.objective.parts]
    known = {}
    for name in names:
        if metric := built_in(name):
            known[name] = "maximise" if metric.maximise else "minimise"
    if len(set(known.values())) > 1:
        ways = " and ".join(f"val/{name} is to {direction}" for name, direction in known.items())
        raise FieldError(("objective",), f"{ways}, so their mean says nothing. Choose two that point the same way.")
    for name in names:
        if name not in known and spec.direction is None:
            raise FieldError(("objective",), f"is more of val/{name} better? Add `direction: maximise` or `minimise`.")
        if name in known and spec.direction not in (None, known[name]):
            raise FieldError(("direction",), f"val/{name} is always to {known[name]}. Leave direction out.")
    objective = [f"val/{name}" for name in names] if len(names) > 1 else f"val/{names[0]}"
    return spec.model_copy(update={"objective_name": objective, "direction": spec.direction or known[names[0]]})


def _spelled(asked: str, measured: list[str], config: RunConfig, dataset: Dataset) -> str:
    name = next((name for name in (*measured, *METRICS) if _folded(name) == _folded(asked)), asked)
    if name not in measured:
        choices = [f"val/{name}" for name in measured]
        problem = f"'val/{asked}' is unknown: {suggest(f'val/{asked}', choices)}"
        if metric := built_in(name):
            needs = _missing_evaluation(metric.evaluation, config, dataset) or metric.needs
            problem = f"val/{name} needs {needs}. As they are, the runs give {', '.join(choices)}."
        raise FieldError(("objective",), problem)
    return name


def _missing_evaluation(owner: str | None, config: RunConfig, dataset: Dataset) -> str | None:
    if owner is None or owner in config.evaluations:
        return None
    try:
        catalogue.BUILT_IN[owner].check(config, dataset)
    except FieldError as error:
        return f"'{owner}', which this data does not support ({error.problem.partition('. ')[0]})"
    return f"'{owner}' among the evaluations"


def _folded(metric: str) -> str:
    return metric.lower().replace("-", "_")


def _check_confirmation(spec: Spec, winner: RunConfig, dataset: Dataset, measures: _Measures) -> None:
    try:
        config = spec.confirming(winner)
        if config.data_key != winner.data_key:
            raise FieldError((), "cannot change the dataset.")
        if config.source_names != winner.source_names:
            raise FieldError((), "cannot change the model that a run starts from.")
        check_run(config, dataset)
        measured = measures.of(config, dataset)
    except FieldError as error:
        raise FieldError(("confirm", *error.keys), error.problem) from error
    if not set(spec.objective.parts) <= set(measured):
        raise FieldError(("confirm",), f"must still measure the objective, {spec.objective.description}.")
