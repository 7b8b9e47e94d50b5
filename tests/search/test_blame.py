"""A machine's fault never counts against a trial, and never spends the budget."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relvae.errors import RunError
from sweeps.record.messages import Died, Message, NodeFault, Raised, Update
from sweeps.search.blame import Health
from tests.search.test_dispatch import dispatcher, play

pytestmark = pytest.mark.filterwarnings("ignore:.*restarts from its checkpoint")


def lose(driver, node, loss, step=None):
    assert driver.next_job("slot")
    if node:
        driver.on_message("slot", Message(node, step and Update(step)))
    driver.on_loss("slot", loss)


def end_checks(driver, health):
    fleet = driver.fleet
    fleet.healths |= {node: health for node, now in fleet.healths.items() if now is Health.UNDER_CHECK}


@pytest.mark.parametrize(
    ("loss", "times", "error"), [(Died("killed"), 3, "too little memory"), (Raised("KeyError: 7"), 2, "KeyError: 7")]
)
def test_a_trial_fails_only_once_the_node_on_which_it_kept_ending_proves_sound(tmp_path, loss, times, error):
    driver = dispatcher(tmp_path)
    for _ in range(times):
        lose(driver, "a", loss)
    assert driver.next_job("other") is None
    assert not driver.done
    end_checks(driver, Health.SOUND)
    assert driver.next_job("other")
    failed, _ = driver.record.trials.values()
    assert failed.state == "failed"
    assert error in failed.error
    assert driver.error is None


@given(st.lists(st.sampled_from([Died("gone"), Raised("ImportError"), NodeFault("is being drained")]), max_size=12))
def test_losses_on_nodes_that_prove_gone_or_bad_change_nothing(tmp_path_factory, losses):
    """As with pre-emption, whose workers die while Ray still lists their node."""
    driver, calm = (dispatcher(tmp_path_factory.mktemp("sweep"), cells={}, trials=2) for _ in range(2))
    for node, loss in enumerate(losses):
        lose(driver, str(node), loss)
        end_checks(driver, Health.UNUSABLE)
    assert play(driver) == play(calm)


def test_progress_wipes_out_earlier_deaths(tmp_path):
    driver = dispatcher(tmp_path)
    for step in range(1, 10):
        lose(driver, "a", Died("killed"), step)
    assert [trial.state for trial in driver.record.trials.values()] == ["interrupted"]
    assert not driver.fleet.healths


def test_workers_that_never_start_stop_the_launch_and_fail_no_trial(tmp_path):
    driver = dispatcher(tmp_path)
    with pytest.raises(RunError, match=r"(?s)10 workers in a row could not start.*no module"):
        for _ in range(10):
            lose(driver, None, Died("no module"))
    assert [trial.settled for trial in driver.record.trials.values()] == [False]
