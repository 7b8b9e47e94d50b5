"""Balanced triples (image, relation, image) between the images of one batch."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from relvae.engine.randomness import send
from relvae.relations import Relation
from relvae.sampling.batch import Triples


def truth_table(relation: Relation, classes: int) -> Tensor:
    """Whether the relation holds from each label to each other, (classes, classes)."""
    labels = torch.arange(classes)
    return torch.as_tensor(relation.holds(*torch.meshgrid(labels, labels, indexing="ij")))


def allowed_pairs(context: Sequence[Relation], classes: int, withheld: Collection[int]) -> Tensor:
    """The label pairs that may serve as a false and as a true triple, (relations, 2, classes, classes)."""
    seen = torch.tensor([label not in withheld for label in range(classes)])
    tables = []
    for relation in context:
        truth = truth_table(relation, classes)
        table = torch.stack([~truth, truth])
        if relation.predicate == "Eq":
            table = table & seen & seen[:, None]
        tables.append(table)
    return torch.stack(tables)


def block_steps(batch_size: int) -> int:
    """How many batches to draw at once. Drawing triples takes memory in the square of the batch size."""
    return max(1, min(100, 2**19 // batch_size**2))


def draw_triples(labels: Tensor, allowed: Tensor, count: int, random: torch.Generator) -> Triples:
    """`count` triples for each batch of `labels` (steps, batch). Even ones are false and odd ones true.

    A triple's relation is drawn from the context, then its pair from all pairs of two different images
    that fit. Where a batch has no fitting pair, the weight is 0
    and the other triples of the same truth make up for it.
    """
    steps = len(labels)
    device = labels.device
    relations = len(allowed)
    relation = send(torch.randint(relations, (steps, count), generator=random), device)
    truth = torch.arange(count, device=device) % 2
    kind = 2 * relation + truth
    rows = torch.arange(steps, device=device)[:, None]
    tables = allowed.flatten(0, 1)

    # Each image's number of partners, by kind of triple, comes from class counts without listing pairs.
    counts = torch.zeros(steps, tables.shape[1], device=device)
    counts.scatter_add_(1, labels, torch.ones_like(labels).float())
    fits_itself = tables.diagonal(0, 1, 2).float()
    by_class = torch.einsum("kab,sb->ska", tables.float(), counts) - fits_itself
    partners = by_class.gather(2, labels[:, None].expand(-1, len(tables), -1))
    first, valid = _pick(partners.cumsum(2)[rows, kind], random)

    by_image = tables[:, :, labels].permute(2, 0, 1, 3)  # (step, kind, the first's label, the second image)
    fits = by_image[rows, kind, labels.gather(1, first)]
    fits.scatter_(2, first[..., None], False)  # No image is its own partner.
    second, _ = _pick(fits.view(torch.uint8).float().cumsum_(2), random)

    by_truth = valid.view(steps, -1, 2)
    valid_counts = by_truth.sum(1, keepdim=True).clamp(min=1)
    weight = (by_truth / (2 * valid_counts)).view(steps, count, 1)
    is_own_relation = relation[..., None] == torch.arange(relations, device=device)
    pairs = torch.stack([first, second], dim=1)
    return Triples(pairs, truth.float()[:, None].expand(steps, -1, -1), weight * is_own_relation)


def _pick(cumulative: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
    """An index drawn in proportion to whole-number weights, and whether any weight was positive."""
    total = cumulative[..., -1:]
    uniform = send(torch.rand(total.shape, generator=random), total.device)
    rank = (uniform * total).floor().minimum(total - 1)
    index = torch.searchsorted(cumulative, rank, right=True)
    return index.squeeze(-1), total.squeeze(-1) > 0
