"""The labelling page's server in this process, asked as the page asks it."""

import threading
from contextlib import contextmanager

import pandas
import requests

from relvae.backbones.extraction import OnThisMachine
from relvae.labelling import server
from relvae.labelling.background import Background
from relvae.runs.labelling import LabellingRequest, open_task
from tests.backbones import tiny
from tests.labelling.conftest import colour_of, winner_of

TINY = [f"backbone={tiny.OWN}", "image_size=16"]


class Client:
    """One server. Nothing runs in its background until `learn` is called."""

    def __init__(self, link, task):
        self.link = link
        self.task = task

    def learn(self):
        background = Background(self.task, OnThisMachine(cores=1))
        background.compute_features()
        background.refit()

    def get(self, path):
        response = requests.get(self.link + path)
        assert response.ok, response.text
        return response.json()

    def state(self, tab="a"):
        return self.get(f"state?tab={tab}")

    def post(self, item, answer, tab="a", **options):
        edit = {"images": item["images"], "answer": answer, "expected": item["answer"]}
        return requests.post(f"{self.link}answers?tab={tab}", json={"edits": [edit], "seconds": 1.5}, **options)

    def answer(self, count, tab="a"):
        """Gives the true answers to the next questions. Returns those questions."""
        asked = []
        state = self.state(tab)
        for _ in range(count):
            item = state["hand"][0]
            truth = winner_of(*item["names"]) if state["kind"] == "pairs" else colour_of(*item["names"])
            response = self.post(item, truth, tab)
            assert response.ok, response.text
            state = response.json()
            asked.append(item | {"answer": truth})
        return asked

    def rows(self, **options):
        return pandas.read_csv(self.task.table.path, dtype=str, keep_default_na=False, **options)


@contextmanager
def served(source, out, changes=(), **options):
    views = open_task(LabellingRequest(str(source), out, [*TINY, *changes], **options))
    with server.listen(0) as listener:
        page, link = server.server_for(views, listener)
        thread = threading.Thread(target=page.run, args=([listener],))
        thread.start()
        try:
            yield Client(link, views.task)
        finally:
            page.should_exit = True
            thread.join()
