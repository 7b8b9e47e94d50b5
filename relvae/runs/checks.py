"""Whether a config can run on its dataset, found out before any training."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor, nn

from relvae import extensions
from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.data.inputs import Pixels, kind_of
from relvae.engine.learner import training
from relvae.engine.randomness import seeded
from relvae.errors import InputError
from relvae.evaluation import catalogue
from relvae.evaluation.baseline import check_held_out
from relvae.models.joint import build_decoder, build_vae
from relvae.models.vae import ARCHITECTURES
from relvae.parsing.documents import FieldError
from relvae.relations import Relation
from relvae.sampling.sources import sources

ROWS = 7  # Of the tensors that a user's module is tried on.


def check_run(config: RunConfig, dataset: Dataset) -> None:
    """Refuse a config that cannot run. This tries the user's own modules, but not their evaluations."""
    check_context(config, dataset)
    for name in config.evaluations:
        catalogue.evaluation(name).check(config, dataset)
    if kind_of(dataset.shape) is Pixels:
        _check_pixel_options(config, dataset)
    else:
        _refuse_pixel_options(config)
    if extensions.is_import_path(config.decoder):
        _check_decoder(config)
    if extensions.is_import_path(config.architecture):
        _check_architecture(config, dataset)


def check_context(config: RunConfig, dataset: Dataset) -> None:
    lacking = [name for name in config.context if name not in config.decoded_relations]
    if lacking:
        has = ", ".join(config.source_relations)
        raise FieldError(("context",), f"the source has decoders for {has}, and none for {lacking[0]}. Remove that.")
    if "held_out" not in config.idle_fields():
        check_held_out(config, dataset)
    sources(config, dataset)
    for fold in dataset.all_folds:
        try:
            sources(config, fold)
        except FieldError as error:
            raise FieldError(error.keys, f"without the images of one fold, {error.problem}") from error


def check_pairs_are_used(configs: Collection[RunConfig], dataset: Dataset) -> None:
    """Refuse judged pairs that none of these configs would learn from."""
    used = {dataset.judged(relation) for config in configs for relation in config.context}
    if unused := [name for name in dataset.splits["train"].pairs if name not in used]:
        raise FieldError(
            ("context",),
            f"the pairs are judged for {', '.join(unused)}, which is not in the context, so they would teach nothing. "
            "Add it, or leave `context` out.",
        )


def _check_pixel_options(config: RunConfig, dataset: Dataset) -> None:
    if config.shift >= min(dataset.shape[1:]):
        raise FieldError(("shift",), f"{config.shift} pixels would move a {dataset.shape} image out of view.")
    if config.takes_photographs and dataset.shape[0] not in (1, 3):
        bands = dataset.shape[0]
        raise FieldError(("takes_photographs",), f"needs grey or colour images, not {bands} bands. Set it to false.")
    if config.feature_share:
        raise FieldError(("feature_share",), "needs a `backbone` or `features`. Set it to 0.")
    if config.guess_labels:
        raise FieldError(("guess_labels",), "needs a `backbone` or `features`. On pixels, use view_weight.")
    if config.has_views and not next(s for s in sources(config, dataset) if s.relation == Relation("Eq")).has_values:
        raise FieldError(("view_weight",), "views need labels to teach Eq, and the pairs teach it. Set it to 0.")


def _refuse_pixel_options(config: RunConfig) -> None:
    for field in ("shift", "view_weight"):
        if getattr(config, field):
            raise FieldError((field,), "moves pixels, and this VAE sees features. Set it to 0.")
    if config.guess_labels and (config.held_out or config.selection_held_out):
        raise FieldError(("guess_labels",), "would show Eq the held-out classes under other labels. Set it to false.")
    if config.architecture in ARCHITECTURES and ARCHITECTURES[config.architecture].needs_pixels:
        raise FieldError(
            ("architecture",), f"{config.architecture} needs pixels, and this VAE sees features. Use linear."
        )


def _check_outputs(outputs: Sequence[Tensor], shapes: list[tuple[int, ...]]) -> None:
    if (returned := [tuple(output.shape) for output in outputs]) != shapes:
        raise ValueError(f"it returned shapes {returned}, not {shapes}")
    total = torch.stack([output.sum() for output in outputs]).sum()
    if total.requires_grad:
        total.backward()


def _learns(module: nn.Module) -> bool:
    return any(weight.requires_grad for weight in module.parameters())


def _check_decoder(config: RunConfig) -> None:
    relations = max(1, len(config.decoded_relations))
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
    codes = (ROWS, config.latent_size)
    images = (ROWS, *dataset.shape)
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
