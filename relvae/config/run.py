"""The groups of fields as one config, and what depends on several of them."""

from collections.abc import Iterable
from typing import Any, Self

from pydantic import model_validator

from relvae.config.data import DataConfig
from relvae.config.decoders import DecoderOptions
from relvae.config.evaluation import REASONERS, EvaluationConfig
from relvae.config.model import ModelConfig
from relvae.config.training import TrainingConfig, WarpOptions
from relvae.config.transfer import TransferConfig
from relvae.errors import suggest
from relvae.extensions import is_import_path
from relvae.migration import REMOVED
from relvae.parsing.documents import FieldError
from relvae.relations import PREDICATES

# Runs that agree in these can share one gradient graph. The weights of the loss's terms are inputs of the graph.
GRAPH_FIELDS = (
    *(field for field in ModelConfig.names() if field != "mask_sparsity"),
    *("image_size", "backbone", "features", "batch_size", "shift", "triples_per_image", "replicas", "threads"),
    "freeze",
)
DATA_FIELDS = tuple(DataConfig.names())
# The fields whose defaults depend on the data. runs/defaults.py fits them.
FOLLOW_THE_DATA = (
    *("architecture", "latent_size", "centre", "initial_log_variance", "context", "decoder", "lambda", "steps"),
    *("learning_rate", "triples_per_image", "labels_join_pairs", "guess_labels", "held_out", "evaluations", "folds"),
)


class RunConfig(EvaluationConfig, TransferConfig, TrainingConfig, ModelConfig, DataConfig):
    """All that decides a run, beside its data. Each field is an attribute, and `lambda` is `lambda_`."""

    @model_validator(mode="before")
    @classmethod
    def _no_removed_fields(cls, data: Any) -> Any:
        for field, instead in REMOVED.items():
            if isinstance(data, dict) and field in data:
                raise FieldError((field,), f"is no longer a field, so remove it. {instead}")
        return data

    @model_validator(mode="after")
    def _relations_are_known(self) -> Self:
        for relation in self.relations:
            if not (self.pairs or relation.has_rule):
                other = "(or module:name for your own, or a name in `pairs`)"
                raise FieldError(("context",), f"'{relation}' is unknown {other}: {suggest(relation, PREDICATES)}")
        return self

    def replace(self, changes: dict[str, Any]) -> "RunConfig":
        return RunConfig.parse(self.plain() | changes)

    @property
    def fits_baseline(self) -> bool:
        """Whether Eq is fitted afterwards, on the frozen encoder."""
        return "transductive" in self.evaluations and "Eq" not in self.decoded_relations

    @property
    def has_views(self) -> bool:
        return self.view_weight > 0 and "Eq" in self.context

    def values(self, fields: Iterable[str]) -> tuple[Any, ...]:
        """These fields' values, as a key."""
        return tuple(getattr(self, field) for field in fields)

    def import_paths(self) -> list[str]:
        """The user's code that this config names."""
        of_the_data = (self.dataset, self.transfer_data, self.backbone)
        names = (*of_the_data, self.architecture, *self.context, *self.untaught_relations, self.decoder)
        return [name for name in (*names, *self.evaluations) if name and is_import_path(name)]

    def trial_import_paths(self) -> list[str]:
        """Of those, what training and scoring need. A dataset's function and a backbone have run before."""
        return [name for name in self.import_paths() if name not in (self.dataset, self.transfer_data, self.backbone)]

    def idle_fields(self) -> set[str]:
        """The fields that have no effect on this run."""
        idle = set(DecoderOptions.names()).difference(self.decoder_options)
        if not self.context:
            idle |= {"lambda", "triples_per_image", "mask_sparsity"}
        if not (self.backbone or self.features):
            idle.add("guess_labels")
        else:
            idle.add("takes_photographs")
        if not self.backbone:
            idle |= {"early_weight", "backbone_precision"}
        if not (self.context or self.fits_baseline):
            idle.add("relation_learning_rate")
        if not (self.decoded_relations or self.fits_baseline):
            idle |= {"decoder", *self.decoder_options}
        if not self.source_names:
            idle.add("freeze")
        if "Eq" not in self.context:
            idle.add("view_weight")
        if "Eq" not in self.context and {"transductive", "transfer"}.isdisjoint(self.evaluations):
            idle |= {"held_out", "selection_held_out"}
        if not self.has_views:
            idle.update(WarpOptions.names())
        if not (self.pairs and self.context):
            idle.add("labels_join_pairs")
        if not self.fits_baseline:
            idle.add("baseline_steps")
        if "inductive" not in self.evaluations:
            idle.add("reasoners")
        idle |= {f"{name}_steps" for name in REASONERS if "reasoners" in idle or name not in self.reasoners}
        return idle
