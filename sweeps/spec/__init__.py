"""A spec, its cells, its objective, and the checks before a launch."""

from sweeps.spec.spec import Spec

__all__ = ["Spec"]
