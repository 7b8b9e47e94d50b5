"""From codes to answers: the predictor, how it is fitted and calibrated, and the metrics that score it."""
