"""Eq between warped views and plain images, which is how unlabelled images teach the encoder."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import softplus

SURE = 3.0  # The logit beyond which the model's own answer is taken for the truth.


def view_loss(equal: Callable[[Tensor, Tensor], Tensor], views: Tensor, plain: Tensor, labels: Tensor) -> Tensor:
    """Mean BCE over all pairs of a view and a plain image, with true and false pairs weighing the same.

    A view equals its own image, and of two labelled images the labels decide. An unlabelled image that the model is sure
    equals a labelled one is taught, as a view, all that the model surely says of it and the labelled ones. Guesses
    between two unlabelled images are left out: with few labels they merge classes. `labels` are -1 where unknown.
    """
    size = len(plain)

    def all_pairs(left: Tensor, right: Tensor) -> Tensor:
        sides = torch.broadcast_tensors(left[:, None], right[None])
        return equal(*(side.flatten(0, 1) for side in sides)).view(size, size)

    guess, labelled = all_pairs(plain, plain).detach(), labels >= 0
    known, same = labelled[:, None] & labelled, labels[:, None] == labels
    is_placed = ((guess > SURE) & labelled).any(dim=1)
    guessed = is_placed[:, None] & labelled
    itself = torch.eye(size, dtype=torch.bool, device=plain.device)
    true = itself | torch.where(known, same, guessed & (guess > SURE))
    false = ~itself & torch.where(known, ~same, guessed & (guess < -SURE))
    logits = all_pairs(views, plain)
    return (_mean(softplus(-logits), true) + _mean(softplus(logits), false)) / 2


def _mean(errors: Tensor, chosen: Tensor) -> Tensor:
    return (errors * chosen).sum() / chosen.sum().clamp(min=1)
