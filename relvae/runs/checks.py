"""Whether a config can run on its dataset, found out before any training."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from relvae import extensions
from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.engine.learner import training
from relvae.engine.randomness import seeded
from relvae.errors import InputError, notice
from relvae.evaluation import catalogue
from relvae.evaluation.baseline import check_held_out
from relvae.models.joint import build_decoder, build_vae
from relvae.parsing.documents import FieldError
from relvae.sampling.lessons import check_relation

ROWS = 7  # Of the tensors that a user's module is tried on.


def check_run(config: RunConfig, dataset: Dataset) -> None:
    """It tries the user's own modules. `catalogue.measured` tries their evaluations."""
    check_context(config, dataset)
    for name in config.evaluations:
        catalogue.evaluation(name).check(config, dataset)
    if config.shift >= min(dataset.shape[1:]):
        raise FieldError(("shift",), f"{config.shift} pixels would move a {dataset.shape} image out of view.")
    if config.has_views:
        _check_views(config, dataset)
    if extensions.is_import_path(config.decoder):
        _check_decoder(config)
    if extensions.is_import_path(config.architecture):
        _check_architecture(config, dataset)


def check_context(config: RunConfig, dataset: Dataset) -> None:
    if "held_out" not in config.idle_fields():
        check_held_out(config, dataset)
    for relation in config.context:
        try:
            check_relation(relation, config, dataset)
        except InputError as error:
            raise FieldError(("context",), str(error)) from error


def _check_views(config: RunConfig, dataset: Dataset) -> None:
    if dataset.judged("Eq"):
        raise FieldError(("view_weight",), "views need labels to teach Eq, and the pairs teach it. Set it to 0.")
    if dataset.withheld(config):
        notice(
            "views show Eq images of every class, also of those held out, though not their labels. "
            "So its zero-shot scores are not of classes that it has never seen."
        )


def _check_outputs(outputs: Sequence[Tensor], shapes: list[tuple[int, ...]]) -> None:
    if (found := [tuple(output.shape) for output in outputs]) != shapes:
        raise ValueError(f"it returned shapes {found}, not {shapes}")
    total = torch.stack([output.sum() for output in outputs]).sum()
    if total.requires_grad:
        total.backward()


def _learns(module: nn.Module) -> bool:
    return any(weight.requires_grad for weight in module.parameters())


def _check_decoder(config: RunConfig) -> None:
    relations = max(1, len(config.context))
    try:
        with seeded("check"):
            decoder = build_decoder(config, relations)
            with training(decoder):
                _check_outputs([decoder(*torch.randn(2, ROWS, config.latent_size))], [(ROWS, relations)])
        if config.fits_baseline and not _learns(decoder):
            raise ValueError("it has no weights to train, and the transductive evaluation fits it alone")
    except InputError as error:
        raise FieldError(("decoder",), str(error)) from error
    except Exception as error:
        raise FieldError(
            ("decoder",),
            f"{config.decoder}(latent_size, relations) must map two (T, latent_size) tensors to logits "
            f"(T, relations), but: {error}",
        ) from error


def _check_architecture(config: RunConfig, dataset: Dataset) -> None:
    codes, images = (ROWS, config.latent_size), (ROWS, *dataset.shape)
    try:
        with seeded("check"):
            vae = build_vae(config, dataset.shape)
            with training(vae):
                _check_outputs(
                    [*vae.encode(torch.rand(images)), vae.decode(torch.randn(codes))], [codes, codes, images]
                )
        if not (config.context or _learns(vae)):
            raise ValueError("it has no weights to train, and the context is empty")
    except InputError as error:
        raise FieldError(("architecture",), str(error)) from error
    except Exception as error:
        raise FieldError(
            ("architecture",),
            f"{config.architecture}(shape, latent_size) must have encode(images) -> (mean, log_variance) and "
            f"decode(codes) -> logits, but: {error}",
        ) from error
