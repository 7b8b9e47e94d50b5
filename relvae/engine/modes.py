"""The one place that decides whether a task is compiled, traced or trained eagerly."""

from relvae.engine.eager import EagerLearner
from relvae.engine.hardware import has_compiler
from relvae.engine.learner import Learner, Mode, Task
from relvae.engine.traced import TracedLearner
from relvae.engine.tracing import Uncompilable, Untraceable
from relvae.errors import notice

# `auto` compiles a run of at least STEPS_A_RUN steps, if the runs that share its graph take STEPS_IN_ALL together.
STEPS_A_RUN = 1000
STEPS_IN_ALL = 40_000


def is_compiled(asked: str, steps: int, models: float) -> bool:
    """Whether a task is compiled where there is a compiler. `models` is how many will train with its graph."""
    if asked == "auto":
        return steps >= STEPS_A_RUN and steps * models >= STEPS_IN_ALL
    return asked == Mode.COMPILED


def new_learner(task: Task, asked: str, sharers: float = 1) -> Learner:
    """The fastest learner that `asked`, a config's `compile`, allows and that works. It says why if it is slower.

    `sharers` is how many runs are expected to use the task's graph.
    """
    if asked == Mode.EAGER:
        return EagerLearner(task)
    compiled = is_compiled(asked, task.steps, len(task.seeds) * sharers)
    if compiled and not has_compiler():
        notice("without a C++ compiler and Python's headers, training runs uncompiled, and slower.")
        compiled = False
    try:
        return TracedLearner(task, compiled)
    except Uncompilable as error:
        notice(f"the compiler failed ({error}), so training runs uncompiled, and slower.")
        return TracedLearner(task, compiled=False)
    except Untraceable as error:
        notice(f"training with plain autograd (compile: eager), since {error}.")
        return EagerLearner(task)


def side_learner(task: Task, asked: str) -> Learner:
    """A learner for an evaluation's small model, which is over too soon to be worth compiling."""
    return new_learner(task, Mode.EAGER if asked == Mode.EAGER else Mode.TRACED)
