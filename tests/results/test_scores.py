"""One run's scores on the terminal."""

from sweeps.display import scores
from tests.results.recorded import probed


def test_a_run_without_test_images_is_judged_on_validation_with_its_interval(tmp_path, capsys):
    scores.show_trained(probed(0.8, 0.7, "val", 0.05), tmp_path)
    output = capsys.readouterr().out
    assert "This model is ahead of the plain probe in probe_accuracy by 0.100 ± 0.050." in output
    (row,) = (line.split() for line in output.splitlines() if line.strip().startswith("probe_accuracy"))
    assert row == ["probe_accuracy", "0.800", "(0.750", "to", "0.850)", "0.700", "0.300"]
    assert "low/" not in output
    assert "on test" not in output
