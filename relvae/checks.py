"""Whether a config can run on its dataset, found out before any training."""

import torch
from torch import nn

from relvae import extensions
from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.data.puzzles import CANDIDATES
from relvae.data.triples import allowed_pairs, truth_table
from relvae.documents import FieldError
from relvae.errors import InputError
from relvae.models.joint import build_decoder
from relvae.randomness import initialising
from relvae.tracing import gradient_graph
from relvae.training import withheld_labels


def check_run(config: RunConfig, dataset: Dataset) -> None:
    classes = len(dataset.classes)
    if "held_out" not in config.idle_fields():
        for field in ("held_out", "selection_held_out"):
            try:
                dataset.labels_of(getattr(config, field))
            except InputError as error:
                raise FieldError((field,), f"{error}. Set {field} to classes of this dataset.") from error
        if classes - len(withheld_labels(config, dataset)) < 2:
            raise FieldError(("held_out",), f"of {classes} classes, Eq needs two to learn from. Hold out fewer.")
    if "inductive" in config.evaluations and classes < CANDIDATES:
        raise FieldError(
            ("evaluations",),
            f"a puzzle needs {CANDIDATES} classes for its candidates, and the dataset has {classes}. "
            "Drop inductive from `evaluations`.",
        )
    if config.shift >= min(dataset.shape[1:]):
        raise FieldError(("shift",), f"{config.shift} pixels would move a {dataset.shape} image out of view.")
    for relation in config.context:
        _check_relation(relation, classes)
    if extensions.is_import_path(config.decoder):
        _check_decoder(config)
    if extensions.is_import_path(config.architecture):
        _check_architecture(config, dataset)


def _check_relation(relation: str, classes: int) -> None:
    try:
        table = truth_table(relation, classes)
    except InputError as error:
        raise FieldError(("context",), str(error)) from error
    except Exception as error:
        raise FieldError(("context",), f"{relation} must work on two label tensors, but: {error!r}") from error
    if table.shape != (classes, classes) or table.dtype != torch.bool:
        raise FieldError(("context",), f"{relation} must return a boolean tensor shaped like its arguments.")
    if not allowed_pairs([relation], classes, ()).flatten(2).any(2).all():
        raise FieldError(("context",), f"{relation} needs both true and false pairs among {classes} classes.")


class _Exercise(nn.Module):
    """Calls a user's module as training will, and checks the shapes that come back."""

    def __init__(self, module: nn.Module, shapes: list[tuple[int, ...]]) -> None:
        super().__init__()
        self.module, self.shapes = module, shapes

    def forward(self, codes: torch.Tensor, *images: torch.Tensor) -> torch.Tensor:
        own: nn.Module = self.module
        outputs = [*own.encode(*images), own.decode(codes)] if images else [own(codes, codes)]  # type: ignore[operator]
        if (found := [tuple(output.shape) for output in outputs]) != self.shapes:
            raise ValueError(f"it returned shapes {found}, not {self.shapes}")
        return torch.stack([output.sum() for output in outputs]).sum()


def _exercise(module: nn.Module, shapes: list[tuple[int, ...]], inputs: list[torch.Tensor]) -> None:
    if not isinstance(module, nn.Module) or not list(module.parameters()):
        raise ValueError("it is not a torch.nn.Module with parameters")
    if list(module.buffers()):
        raise ValueError("it has buffers, as BatchNorm does, which replicas cannot train (GroupNorm works)")
    exercise = _Exercise(module, shapes)
    exercise(*inputs)
    # Two replicas, since batching them refuses randomness and branches on values.
    weights = [torch.stack([weight.detach()] * 2) for weight in exercise.parameters()]
    gradient_graph(exercise, weights, [torch.stack([tensor] * 2) for tensor in inputs], compiled=False)


def _check_decoder(config: RunConfig) -> None:
    relations = max(1, len(config.context))
    try:
        with initialising("check"):
            _exercise(build_decoder(config, relations), [(7, relations)], [torch.ones(7, config.latent_size)])
    except InputError as error:
        raise FieldError(("decoder",), str(error)) from error
    except Exception as error:
        raise FieldError(
            ("decoder",),
            f"{config.decoder}(latent_size, relations) must map two (T, latent_size) tensors to logits "
            f"(T, relations), without randomness or branches on values, but: {error}",
        ) from error


def _check_architecture(config: RunConfig, dataset: Dataset) -> None:
    codes, images = (7, config.latent_size), (7, *dataset.shape)
    try:
        with initialising("check"):
            module = extensions.resolve(config.architecture)(dataset.shape, config.latent_size)
            _exercise(module, [codes, codes, images], [torch.ones(codes), torch.ones(images)])
    except InputError as error:
        raise FieldError(("architecture",), str(error)) from error
    except Exception as error:
        raise FieldError(
            ("architecture",),
            f"{config.architecture}(shape, latent_size) must have encode(images) -> (mean, log_variance) and "
            f"decode(codes) -> logits, without randomness or branches on values, but: {error}",
        ) from error
