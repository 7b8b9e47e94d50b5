"""Sweeps over relvae runs: Ray Tune schedules, ASHA prunes, Optuna samples and records, MLflow shows."""
