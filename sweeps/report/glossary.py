"""What the names in a sweep's cells and scores mean, for a reader who has not seen the manual."""

from relvae.metrics import family
from relvae.relations import split_relation
from sweeps.record.journal import Record

MEANINGS = {
    "Eq": "the relation “has the same value as”",
    "Gr": "the relation “is greater than”",
    "Ls": "the relation “is less than”",
    "Su": "the relation “comes right after”",
    "Pr": "the relation “comes right before”",
    "none": "the empty context: no relation is taught",
    "dc": "the Dynamic Comparator, a decoder that judges a relation by the difference of two embeddings",
    "dc-shared": "a Dynamic Comparator whose relations all look at the same latent units",
    "ntn": "NTN+, a decoder that judges a relation with a small bilinear network",
    "beta": "the weight of the VAE's pull towards its prior",
    "lambda": "the weight of the relations' loss",
    "held_out": "the classes that Eq is never taught",
    "zero_shot_f1": "F1 at telling whether two images are of one class, among the held-out classes",
    "rpm_accuracy": "the share of arithmetic Raven matrices that a small reasoner solves from the embeddings",
    "rpm_wren_accuracy": "the same with the larger reasoner WReN",
    "probe_accuracy": "how well a linear classifier reads the label from the embeddings",
    "relation_accuracy": "how often a relation is judged rightly, with true and false pairs weighed alike",
    "reconstruction": "the loss of redrawing an image from its embedding",
}


def terms(record: Record, metrics: list[str]) -> dict[str, str]:
    """Those that this sweep uses."""
    spec, configs = record.manifest.spec, [cell.config for cell in record.manifest.cells]
    used = {split_relation(name)[0] for config in configs for name in config.context}
    used |= {config.decoder for config in configs if "decoder" in spec.cells}
    used |= {"none" for config in configs if not config.context}
    used |= {*spec.search, *spec.cells, *map(family, (*spec.objective.parts, *metrics))}
    return {term: meaning for term, meaning in MEANINGS.items() if term in used}
