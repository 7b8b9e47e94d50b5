"""The β-VAE with its relation decoders, and the joint objective."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from relvae import extensions
from relvae.config import ModelConfig
from relvae.data.inputs import Shape, bernoulli_error, kind_of
from relvae.models.centring import Centring, standardised
from relvae.models.decoders import DECODERS, DynamicComparator
from relvae.models.vae import ARCHITECTURES
from relvae.models.views import view_loss
from relvae.sampling.batch import Batch, Triples
from relvae.sampling.warps import warp

LOG_VARIANCE_BOUND = 12.0


class Coefficients(NamedTuple):
    """The weights of the loss's terms. They are tensors, so that one traced graph serves all their values."""

    beta: Tensor
    lambda_: Tensor
    mask_sparsity: Tensor
    view_weight: Tensor


class JointModel(nn.Module):
    """A VAE, and a decoder that judges the context's relations from pairs of its codes."""

    def __init__(self, config: ModelConfig, shape: Shape) -> None:
        super().__init__()
        self.vae = build_vae(config, shape)
        self.decoded_relations = config.decoded_relations
        self.relations = build_decoder(config, len(self.decoded_relations)) if self.decoded_relations else None
        self.centring = Centring(shape) if config.centre else None
        self.kind = kind_of(shape)
        self.context = config.context
        self.bf16 = config.precision == "bf16"
        self.standardise = config.standardise
        self.initial_log_variance = config.initial_log_variance

    def terms(self, inputs: Tensor, batch: Batch, weights: Coefficients) -> dict[str, Tensor]:
        """loss = reconstruction + β · KL + λ · (relations + mask_sparsity · penalty + view_weight · views)

        Reconstruction and KL are summed over an image's values and latent units, and averaged over the batch.
        """
        mean, log_variance, view_means = self._encode_batch(inputs, batch)
        deviation = (0.5 * log_variance).exp()
        codes = mean + deviation * batch.noise

        reconstruction = self.kind.error(self._decode(codes), self._target(inputs)).sum() / len(inputs)
        kl = (mean * mean + deviation * deviation - 1 - log_variance).sum() * (0.5 / len(inputs))
        terms = {"reconstruction": reconstruction, "kl": kl}
        loss = reconstruction + weights.beta * kl

        if batch.triples is not None:
            terms["relation_loss"] = self._relation_loss(codes, batch.triples)
            loss = loss + weights.lambda_ * (terms["relation_loss"] + weights.mask_sparsity * self._penalty())
        if batch.views is not None:
            views = view_loss(self._equal, view_means, mean, batch.views.labels)
            loss = loss + weights.lambda_ * weights.view_weight * views
        return terms | {"loss": loss}

    def posterior(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Each input's mean and log-variance."""
        if self.centring is not None:
            inputs = self.centring(inputs)
        if self.standardise:
            inputs = standardised(inputs)
        with self._precision(inputs):
            mean, log_variance = self.vae.encode(inputs)
        if self.initial_log_variance:
            log_variance = log_variance + self.initial_log_variance
        return mean.float(), log_variance.float().clamp(-LOG_VARIANCE_BOUND, LOG_VARIANCE_BOUND)

    def reconstruct(self, codes: Tensor) -> Tensor:
        """The inputs that these codes stand for."""
        expected = self.kind.expected(self.vae.decode(codes))
        return self.centring.undo(expected) if self.centring is not None and self.kind.is_unbounded else expected

    def logits(self, relation: str, a: Tensor, b: Tensor) -> Tensor:
        """How strongly a relation holds from each code of `a` to its match in `b`."""
        assert self.relations is not None
        return self.relations(a, b)[:, self.decoded_relations.index(relation)]

    def _encode_batch(self, inputs: Tensor, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The posterior's means and log-variances, and the means of the views, which share the images' pass."""
        if batch.views is None:
            mean, log_variance = self.posterior(inputs)
            return mean, log_variance, mean[:0]
        means, log_variances = self.posterior(torch.cat([inputs, warp(inputs, batch.views.warps)]))
        mean, view_means = means.chunk(2)
        return mean, log_variances[: len(inputs)], view_means

    def _decode(self, codes: Tensor) -> Tensor:
        with self._precision(codes):
            return self.vae.decode(codes).float()

    def _target(self, inputs: Tensor) -> Tensor:
        """What is reconstructed. Values without a range of their own are centred, so that their units do not count."""
        return self.centring(inputs) if self.centring is not None and self.kind.is_unbounded else inputs

    def _relation_loss(self, codes: Tensor, triples: Triples) -> Tensor:
        assert self.relations is not None
        first, second = codes.index_select(0, triples.pairs.flatten()).chunk(2)
        logits = self.relations(first, second)
        if self.context != self.decoded_relations:
            logits = torch.stack([logits[:, self.decoded_relations.index(name)] for name in self.context], dim=1)
        return (bernoulli_error(logits, triples.truth) * triples.weights).sum()

    def _penalty(self) -> Tensor | float:
        return self.relations.penalty() if isinstance(self.relations, DynamicComparator) else 0.0

    def _equal(self, a: Tensor, b: Tensor) -> Tensor:
        return self.logits("Eq", a, b)

    def _precision(self, tensor: Tensor) -> torch.autocast:
        return torch.autocast(tensor.device.type, torch.bfloat16, self.bf16, cache_enabled=False)


def build_vae(config: ModelConfig, shape: Shape) -> Any:
    if config.architecture in ARCHITECTURES:
        return ARCHITECTURES[config.architecture](shape, config.latent_size, config.latent_levels)
    vae = extensions.resolve(config.architecture)(shape, config.latent_size)
    return _materialised(vae, lambda: vae.decode(vae.encode(torch.zeros(2, *shape))[0]))


def build_decoder(config: ModelConfig, relations: int) -> nn.Module:
    if config.decoder in DECODERS:
        return DECODERS[config.decoder](config, relations)
    decoder = extensions.resolve(config.decoder)(config.latent_size, relations)
    return _materialised(decoder, lambda: decoder(*torch.zeros(2, 2, config.latent_size)))


def _materialised(module: nn.Module, call: Callable[[], object]) -> nn.Module:
    """The module after a first call, at which lazy layers get their weights."""
    if not isinstance(module, nn.Module):
        raise TypeError("it is not a torch.nn.Module")
    if any(map(nn.parameter.is_lazy, [*module.parameters(), *module.buffers()])):
        module.eval()
        with torch.no_grad():
            call()
    return module
