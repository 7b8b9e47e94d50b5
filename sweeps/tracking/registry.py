"""Winners as versions of the sweep's registered model, each with its standing."""

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from relvae.errors import RunError
from relvae.runs import folders
from sweeps.record.journal import Record
from sweeps.record.storage import Storage
from sweeps.results import wording
from sweeps.results.standings import Standing, Standings
from sweeps.results.stored import are_sound, stored_files
from sweeps.results.verdicts import verdict
from sweeps.tracking import artifacts, descriptions, experiments, packaging, waiting_for_upload
from sweeps.tracking.runs import NOTE_DIGEST, MirroredRun, digest, is_our_note

if TYPE_CHECKING:
    from mlflow import MlflowClient

CHAMPION = "champion"
SHAPE_TAG = "input"
STANDING_TAG = "standing"
FORMER = "former winner"


class Registry:
    """A sweep's registered model. It is made when the first winner is registered."""

    def __init__(self, client: "MlflowClient", uri: str, place: experiments.Place, record: Record) -> None:
        self.client = client
        self.uri = uri
        self.place = place
        self.record = record
        self.model = experiments.own_model(client, record.manifest, record.folder.name)
        versions = client.search_model_versions(f"name = '{self.model.name}'") if self.model else []
        self.versions = {version.run_id: version for version in reversed(versions)}  # A run's oldest one stands for it.

    def update(self, ranking: Standings, winners: list[tuple[Standing, MirroredRun]]) -> None:
        """Register these winners, which are best first, in reverse: MLflow's list leads to the latest version."""
        damaged = []
        for result, run in reversed(winners):
            if run.id not in self.versions and not self._add(result, run):
                damaged.append(
                    f"the weights of {result.cell.name}'s winner are missing or damaged in the sweep's storage, so it "
                    f"is not registered. `relvae rerun {run.id} --out DIR` trains them again."
                )
        if self.model:
            self._describe(ranking, {run.id: result for result, run in winners if run.id in self.versions})
        if damaged:
            raise RunError(damaged[-1])

    def _add(self, result: Standing, run: MirroredRun) -> bool:
        """Register a cell's winner, and say whether its weights were there to do so."""
        Storage.of(self.record).check_is_there()
        files = stored_files(self.record, result.ranked[0])
        if not are_sound(files):
            return False
        self.model = self.model or experiments.create_under_first_free(
            self.place.names, lambda name: self.client.create_registered_model(name, self.place.owner)
        )
        with tempfile.TemporaryDirectory() as scratch, artifacts.repository(run.artifact_uri, self.uri) as repository:
            shape = packaging.save(Path(scratch), files, self.record.manifest.include)
            with waiting_for_upload(Path(scratch, "model")):
                repository.log_artifacts(f"{scratch}/model", "model")
        tags = {"cell": result.cell.name, SHAPE_TAG: json.dumps(shape)}
        source = f"{run.artifact_uri}/model"
        self.versions[run.id] = self.client.create_model_version(self.model.name, source, run.id, tags)
        return True

    def _describe(self, ranking: Standings, winners: dict[str, Standing]) -> None:
        """Bring the descriptions, tags and aliases up to date. `winners` are by run id."""
        name = self.model.name
        best = next((key for key, result in winners.items() if ranking.complete and result is ranking.champion), None)
        champion = descriptions.champion_line(ranking, best and self.versions[best].version)
        for run_id, result in winners.items():
            self._describe_winner(ranking, result, self.versions[run_id], champion, is_champion=run_id == best)
        cells = {result.cell.name for result in winners.values()}
        for version in self.versions.values():
            if version.run_id not in winners and version.tags.get("cell") in cells:
                text = f"A former winner: its cell now has a better one.\n\n{champion}"
                self._set(version, {STANDING_TAG: FORMER}, text)
        text = f"The winners of a relvae sweep, one for each cell. {champion}"
        flaw = verdict(self.record, ranking, winners[best]).flaw if best else None
        if flaw:
            text += f" Warning: {flaw}."
        if text != self.model.description and is_our_note(self.model.description, self.model.tags):
            self.client.update_registered_model(name, text)
            self.client.set_registered_model_tag(name, NOTE_DIGEST, digest(text))
        for key, value in self.place.owner.items() - self.model.tags.items():
            self.client.set_registered_model_tag(name, key, value)

    def _describe_winner(
        self, ranking: Standings, result: Standing, version: Any, champion: str, is_champion: bool
    ) -> None:
        record = self.record
        objective = self.record.manifest.spec.objective
        judged = verdict(record, ranking, result)
        if version.tags.get(STANDING_TAG) != judged.standing:  # Otherwise an alias that the user has moved stays.
            aliases = [result.cell.slug, CHAMPION] if is_champion else [result.cell.slug]
            for alias in aliases:
                self.client.set_registered_model_alias(version.name, alias, version.version)
        tags = {STANDING_TAG: judged.standing, "score": wording.number(judged.score)}
        tags |= {name: str(result.confirmed(name)) for name in (objective.val, objective.test) if result.values(name)}
        if result.seeds_tried:
            tags["confirmed_on"] = wording.seeds(result)
        if SHAPE_TAG not in version.tags:
            info = stored_files(record, result.ranked[0], weights=False)[folders.INFO]
            tags[SHAPE_TAG] = json.dumps(json.loads(info)["shape"])
        shape = json.loads((version.tags | tags)[SHAPE_TAG])
        loading = descriptions.loading(self.uri, f"models:/{version.name}/{version.version}", shape)
        self._set(version, tags, descriptions.of_version(result, judged, champion, loading))

    def _set(self, version: Any, tags: dict[str, str], text: str) -> None:
        if text != version.description and is_our_note(version.description, version.tags):
            self.client.update_model_version(version.name, version.version, text)
            tags = {NOTE_DIGEST: digest(text)} | tags
        for key, value in tags.items():
            if version.tags.get(key) != value:
                self.client.set_model_version_tag(version.name, version.version, key, value)
