"""Tells a user whose `precision` does not suit this machine's processor."""

from collections.abc import Sequence

from relvae.config import RunConfig
from relvae.engine import hardware
from relvae.errors import notice
from relvae.progress import Progress

LONG_STEPS = 1000


def _gains_by_bf16(config: RunConfig) -> bool:
    return config.architecture == "conv" and config.precision == "float32" and config.steps >= LONG_STEPS


def remark_on_the_cpu(configs: Sequence[RunConfig], progress: Progress) -> None:
    """Say so if these configs would train much faster on this CPU in another precision."""
    if not hardware.cpu_has_bf16():
        if any(config.precision == "bf16" for config in configs):
            notice(
                "this CPU has no bf16 instructions, so `precision: bf16` trains several times slower than float32. "
                "Set it to float32, unless the run must repeat one that had it."
            )
    elif any(map(_gains_by_bf16, configs)):
        progress.say("This CPU has bf16 instructions: with `precision: bf16`, a conv network trains faster.")
