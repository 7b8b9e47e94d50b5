"""Everything about a spec that needs its data or the user's code to check, done before Ray starts."""

from dataclasses import dataclass

from relvae.checks import check_run
from relvae.config import EVALUATIONS, REASONERS, RunConfig
from relvae.data.datasets import DataKey, Dataset, data_key, load_dataset
from relvae.documents import FieldError
from sweeps.cells import Cell, in_spec, objective_reasoner
from sweeps.spec import Spec


@dataclass(frozen=True)
class Inputs:
    spec: Spec
    datasets: dict[DataKey, Dataset]
    hashes: dict[str, list[str]]

    def confirming(self, winner: RunConfig) -> RunConfig:
        """The winner alone, with every evaluation that its dataset supports, unless `confirm` says otherwise."""
        evaluations = [name for name in EVALUATIONS if name in winner.evaluations or self._supports(winner, name)]
        return winner.replace({"replicas": 1, "evaluations": evaluations, "reasoners": REASONERS} | self.spec.confirm)

    def _supports(self, config: RunConfig, evaluation: str) -> bool:
        try:
            check_run(
                config.replace({"evaluations": [evaluation], "reasoners": REASONERS}),
                self.datasets[data_key(config)],
            )
        except FieldError:
            return False
        return True


def load_inputs(spec: Spec, cells: list[Cell]) -> Inputs:
    inputs = Inputs(spec, {}, {})
    for cell in cells:
        corners = cell.corners()
        with in_spec(spec):
            for config in corners:
                if data_key(config) not in inputs.datasets:
                    inputs.datasets[data_key(config)] = load_dataset(config)
                check_run(config, inputs.datasets[data_key(config)])
        inputs.hashes[cell.name] = sorted({inputs.datasets[data_key(config)].hash for config in corners})
        if spec.confirm_seeds:
            _check_confirmation(inputs, corners[0])
    return inputs


def _check_confirmation(inputs: Inputs, winner: RunConfig) -> None:
    spec = inputs.spec
    try:
        config = inputs.confirming(winner)
        if data_key(config) != data_key(winner):
            raise FieldError((), "cannot change the dataset.")
        check_run(config, inputs.datasets[data_key(config)])
    except FieldError as error:
        raise FieldError(("confirm", *error.keys), error.problem) from error
    needed = spec.metric.evaluation
    if needed and (
        needed not in config.evaluations
        or (needed == "inductive" and objective_reasoner(spec.objective) not in config.reasoners)
    ):
        raise FieldError(("confirm",), f"must still measure the objective, {spec.objective}.")
