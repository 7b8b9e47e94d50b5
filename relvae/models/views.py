"""Eq between warped views and plain images, which is how unlabelled images teach the encoder."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import softplus

SURE = 3.0  # The logit beyond which the model's own answer is taken for the truth.


def view_loss(equal: Callable[[Tensor, Tensor], Tensor], views: Tensor, plain: Tensor, labels: Tensor) -> Tensor:
    """Mean BCE over all pairs of a view and a plain image, with true and false pairs weighing the same.

    A view equals its own image. Any other pair is taught if both images have a label, their own or a borrowed one.
    `labels` are -1 where unknown.
    """
    size = len(plain)

    def all_pairs(left: Tensor, right: Tensor) -> Tensor:
        sides = torch.broadcast_tensors(left[:, None], right[None])
        return equal(*(side.flatten(0, 1) for side in sides)).view(size, size)

    labels = _borrowed(all_pairs(plain, plain).detach(), labels)
    known = (labels[:, None] >= 0) & (labels >= 0)
    same = labels[:, None] == labels
    true = (known & same) | torch.eye(size, dtype=torch.bool, device=plain.device)
    logits = all_pairs(views, plain)
    loss_on_true = _mean(softplus(-logits), true)
    loss_on_false = _mean(softplus(logits), known & ~same)
    return (loss_on_true + loss_on_false) / 2


def _borrowed(logits: Tensor, labels: Tensor) -> Tensor:
    """The labels, with those that unlabelled images borrow from one that Eq is sure they equal.

    An image that Eq takes for two classes borrows none.
    Eq's answers on two unlabelled images are not used: with few labels, teaching those merges classes.
    """
    logits = logits.masked_fill(labels < 0, -torch.inf)
    surest, nearest = logits.max(dim=1)
    guess = labels[nearest]
    is_ambiguous = ((logits > 0) & (labels != guess[:, None])).any(dim=1)
    borrows = (labels < 0) & (surest > SURE) & ~is_ambiguous
    return torch.where(borrows, guess, labels)


def _mean(errors: Tensor, chosen: Tensor) -> Tensor:
    return (errors * chosen).sum() / chosen.sum().clamp(min=1)
