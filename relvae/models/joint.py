"""The β-VAE with its relation decoders, and the joint objective."""

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from relvae import extensions
from relvae.config import RunConfig
from relvae.config.run import GRAPH_FIELDS
from relvae.models.decoders import DynamicComparator, NeuralTensorNetwork
from relvae.models.vae import ARCHITECTURES, Shape
from relvae.models.views import view_loss
from relvae.sampling.warps import warp

LOG_VARIANCE_BOUND = 12.0
LEAST_DEVIATION = 0.02  # Added to an image's, so that a blank one is not stretched into noise.


def build_vae(config: RunConfig, shape: Shape) -> Any:
    if config.architecture in ARCHITECTURES:
        return ARCHITECTURES[config.architecture](shape, config.latent_size, config.latent_levels)
    vae = extensions.resolve(config.architecture)(shape, config.latent_size)
    return _materialised(vae, lambda: vae.decode(vae.encode(torch.zeros(2, *shape))[0]))


def build_decoder(config: RunConfig, relations: int, shared: bool = True) -> nn.Module:
    if config.decoder == "ntn":
        return NeuralTensorNetwork(config.latent_size, relations, config.ntn_slices, config.steepness)
    if config.decoder in ("dc", "dc-shared"):
        shared = shared and config.decoder == "dc-shared"
        return DynamicComparator(config.latent_size, relations, shared, config.steepness)
    decoder = extensions.resolve(config.decoder)(config.latent_size, relations)
    return _materialised(decoder, lambda: decoder(*torch.zeros(2, 2, config.latent_size)))


def _materialised(module: nn.Module, call: Callable[[], object]) -> nn.Module:
    """Lazy layers get their weights at their first call."""
    if not isinstance(module, nn.Module):
        raise TypeError("it is not a torch.nn.Module")
    if any(map(nn.parameter.is_lazy, [*module.parameters(), *module.buffers()])):
        module.eval()
        with torch.no_grad():
            call()
    return module


def recipe(config: RunConfig, shape: Shape) -> Hashable:
    """All that builds a config's modules. It holds the user's very classes, so reloading a file changes it."""
    own = [extensions.resolve(name) for name in (config.architecture, config.decoder) if name in config.import_paths()]
    return shape, config.values(GRAPH_FIELDS), *own


def bernoulli_error(logits: Tensor, truth: Tensor) -> Tensor:
    """Binary cross-entropy. torch's own traces into three times as many operations."""
    return softplus(logits) - truth * logits


def relation_loss(decoder: nn.Module, codes: Tensor, pairs: Tensor, weights: Tensor) -> Tensor:
    """Mean BCE over triples, laid out as `relvae.sampling.triples.draw_triples` gives them."""
    logits = decoder(*codes.index_select(0, pairs.flatten()).chunk(2))
    truth = torch.arange(len(logits), device=logits.device)[:, None] % 2
    return (bernoulli_error(logits, truth) * weights).sum()


class JointModel(nn.Module):
    """loss = reconstruction + β · KL + λ · (mean BCE over triples + mask_sparsity · penalty)

    Reconstruction and KL are summed over pixels and latent units, and averaged over the batch.
    """

    def __init__(self, config: RunConfig, shape: Shape) -> None:
        super().__init__()
        self.vae = build_vae(config, shape)
        self.relations = build_decoder(config, len(config.context)) if config.context else None
        self.bf16 = config.precision == "bf16"
        self.standardise, self.initial_log_variance = config.standardise, config.initial_log_variance
        self.view_weight = config.view_weight if config.has_views else 0.0
        self.eq = config.context.index("Eq") if config.has_views else None

    def posterior(self, images: Tensor) -> tuple[Tensor, Tensor]:
        if self.standardise:
            images = images - images.mean(dim=(2, 3), keepdim=True)
            images = images / ((images * images).mean(dim=(1, 2, 3), keepdim=True).sqrt() + LEAST_DEVIATION)
        with torch.autocast(images.device.type, torch.bfloat16, self.bf16, cache_enabled=False):
            mean, log_variance = self.vae.encode(images)
        if self.initial_log_variance:
            log_variance = log_variance + self.initial_log_variance
        return mean.float(), log_variance.float().clamp(-LOG_VARIANCE_BOUND, LOG_VARIANCE_BOUND)

    def terms(
        self, beta: Tensor, lambda_: Tensor, mask_sparsity: Tensor, images: Tensor, noise: Tensor, *rest: Tensor
    ) -> dict[str, Tensor]:
        """`rest` is what `Batches` draws for the relations: for views their warps and labels, then the triples.

        The three coefficients are tensors, so that they are no part of a traced graph.
        """
        if self.view_weight:
            warps, labels = rest[:2]
            means, log_variances = self.posterior(torch.cat([images, warp(images, warps)]))
            (mean, views), log_variance = means.chunk(2), log_variances[: len(images)]
        else:
            mean, log_variance = self.posterior(images)
        deviation = (0.5 * log_variance).exp()
        codes = mean + deviation * noise
        with torch.autocast(images.device.type, torch.bfloat16, self.bf16, cache_enabled=False):
            logits = self.vae.decode(codes)
        error = bernoulli_error(logits.float(), images).sum() / len(images)
        kl = (mean * mean + deviation * deviation - 1 - log_variance).sum() * (0.5 / len(images))
        terms = {"reconstruction": error, "kl": kl, "loss": error + beta * kl}
        if (relations := self.relations) is not None:
            terms["relation_loss"] = relation_loss(relations, codes, *rest[-2:])
            penalty = relations.penalty() if isinstance(relations, DynamicComparator) else 0.0
            terms["loss"] = terms["loss"] + lambda_ * (terms["relation_loss"] + mask_sparsity * penalty)
            if self.view_weight:
                of_views = view_loss(lambda a, b: relations(a, b)[:, self.eq], views, mean, labels)
                terms["loss"] = terms["loss"] + lambda_ * self.view_weight * of_views
        return terms

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.terms(*inputs)["loss"]
