"""Eq between warped views and plain images, which is how unlabelled images teach the encoder."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import softplus

SURE = 3.0  # The logit beyond which the model's own answer is taken for the truth.


def view_loss(equal: Callable[[Tensor, Tensor], Tensor], views: Tensor, plain: Tensor, labels: Tensor) -> Tensor:
    """Mean BCE over all pairs of a view and a plain image, with true and false pairs weighing the same.

    A view equals its own image. Of two labelled images the labels decide. Any other pair is taught what the model
    says of the two plain images if it is sure, and is otherwise left out. `labels` are -1 where unknown.
    """
    size = len(plain)

    def all_pairs(left: Tensor, right: Tensor) -> Tensor:
        sides = torch.broadcast_tensors(left[:, None], right[None])
        return equal(*(side.flatten(0, 1) for side in sides)).view(size, size)

    guess = all_pairs(plain, plain).detach()
    known, same = (labels[:, None] >= 0) & (labels >= 0), labels[:, None] == labels
    itself = torch.eye(size, dtype=torch.bool, device=plain.device)
    true = itself | torch.where(known, same, guess > SURE)
    false = ~itself & torch.where(known, ~same, guess < -SURE)
    logits = all_pairs(views, plain)
    return (_mean(softplus(-logits), true) + _mean(softplus(logits), false)) / 2


def _mean(errors: Tensor, chosen: Tensor) -> Tensor:
    return (errors * chosen).sum() / chosen.sum().clamp(min=1)
