"""The labelling page's server. It answers only on this machine, and only to the link that it printed."""

import itertools
import secrets
import socket
from collections.abc import Awaitable, Callable, Sequence
from functools import lru_cache
from importlib import resources
from typing import Annotated, Any, Literal

import numpy as np
import uvicorn
from fastapi import APIRouter, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import BaseModel, Field

from relvae.config.classes import class_key
from relvae.errors import InputError
from relvae.ingest.answer_table import Subject
from relvae.labelling import forms
from relvae.labelling.task import AnsweredMeanwhile, Edit, LabellingTask

HOST = "127.0.0.1"
OWN_NAMES = (HOST, "localhost")
FILES = {"index.html": "text/html", "page.css": "text/css", "page.js": "text/javascript"}
SIDES = {"small": 320, "large": 1280, "full": 8192}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
EXAMPLES = 3
HISTORY_PAGE = 60
KEPT_PICTURES = 128

Tab = Annotated[str, Query(max_length=64)]
Json = dict[str, Any]


class PostedEdit(BaseModel):
    """An `Edit`, as the page sends it."""

    images: list[int]
    answer: str | None
    expected: str | None = None


class PostedEdits(BaseModel):
    """The edits of one key."""

    edits: list[PostedEdit] = Field(min_length=1, max_length=1000)
    seconds: float = Field(ge=0, allow_inf_nan=False)


class Views:
    """What the page is told of a task, as plain values."""

    def __init__(self, task: LabellingTask, question: str, commands: Sequence[str]) -> None:
        self.task = task
        self.question = question
        self.commands = commands
        labels = task.data.own_labels
        self._own_examples = {name: np.flatnonzero(labels == name)[:EXAMPLES] for name in task.data.own_classes}

    def state(self, tab: str) -> Json:
        task = self.task
        examples = self._examples()
        return {
            "kind": task.kind.name,
            "question": self.question,
            "table": task.table.path.name,
            "hand": [*map(self._item, task.hand(tab))],
            "options": [
                {**option._asdict(), "examples": examples.get(class_key(option.answer), [])[:EXAMPLES]}
                for option in task.options()
            ],
            "answers": task.answer_count(),
            "scores": [{"answers": count, **score._asdict()} for count, score in task.scores.items()],
            "isChoosing": bool(task.advice.chosen),
            "features": int(task.data.has_features[task.data.order].sum()),
            "images": len(task.data.order),
            "restored": task.table.restored,
            "problems": list(task.problems.values()),
            "commands": self.commands,
        }

    def history(self, start: int) -> Json:
        newest_first = reversed(self.task.table.answers)
        subjects = itertools.islice(newest_first, start, start + HISTORY_PAGE)
        return {"items": [*map(self._item, subjects)], "total": len(self.task.table.answers)}

    def doubtful(self) -> Json:
        """It leaves out what was predicted, since some of these images score the model."""
        items = [self._item((image,)) for image in self.task.advice.doubtful]
        return {"items": [item for item in items if item["answer"]]}

    def grid(self) -> Json:
        items = []
        for name, images in self.task.grid().items():
            items += [self._item((image,)) | {"guess": name} for image in images]
        return {"items": items}

    def _item(self, subject: Subject) -> Json:
        names = [*map(self.task.table.name_of, subject)]
        return {"images": subject, "names": names, "answer": self.task.answer_to(subject)}

    def _examples(self) -> dict[str, list[int]]:
        """Images that have each class, by its `class_key`."""
        by_answer = {name: images.tolist() for name, images in self._own_examples.items()}
        for subject, answer in self.task.table.answers.items():
            if len(subject) == 1:
                by_answer.setdefault(answer, []).extend(subject)
        examples: dict[str, list[int]] = {}
        for answer, images in by_answer.items():
            still_so = (image for image in images if self.task.answer_to((image,)) == answer)
            examples.setdefault(class_key(answer), []).extend(itertools.islice(still_so, EXAMPLES))
        return examples


def refusal(request: Request, token: str) -> str | None:
    """Why a request is not answered, if it is not."""
    host = request.headers.get("host", "")
    if host.partition(":")[0] not in OWN_NAMES:
        return f"This page answers only to {HOST}."
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return "This page answers no other site."
    first_part = request.scope["path"].removeprefix("/").partition("/")[0]
    if not secrets.compare_digest(first_part.encode(errors="replace"), token.encode()):
        return "This link is not valid. Open the one that `relvae label` printed last."
    return None


def application(views: Views, token: str) -> FastAPI:
    """Everything is served under /TOKEN/."""
    app = FastAPI(openapi_url=None)

    @app.middleware("http")
    async def guard(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
        reason = refusal(request, token)
        response = PlainTextResponse(reason, 403) if reason else await respond(request)
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.exception_handler(InputError)
    @app.exception_handler(OSError)
    def explain(request: Request, error: Exception) -> Response:
        return PlainTextResponse(str(error), 409 if isinstance(error, AnsweredMeanwhile) else 400)

    app.include_router(_data_routes(views), prefix=f"/{token}")
    app.include_router(_file_routes(views.task), prefix=f"/{token}")
    return app


def _data_routes(views: Views) -> APIRouter:
    router = APIRouter()
    task = views.task

    @router.get("/state")
    def state(tab: Tab) -> Response:
        with task.current():
            return JSONResponse(views.state(tab))

    @router.post("/answers")
    def answers(tab: Tab, posted: PostedEdits) -> Response:
        with task.current():
            task.edit([Edit(tuple(edit.images), edit.answer, edit.expected) for edit in posted.edits], posted.seconds)
            written = [task.answer_to(tuple(edit.images)) for edit in posted.edits]
            return JSONResponse(views.state(tab) | {"written": written})

    @router.get("/history")
    def history(start: Annotated[int, Query(ge=0, le=10**9)] = 0) -> Response:
        with task.current():
            return JSONResponse(views.history(start))

    @router.get("/doubtful")
    def doubtful() -> Response:
        with task.current():
            return JSONResponse(views.doubtful())

    @router.get("/grid")
    def grid() -> Response:
        with task.current():
            return JSONResponse(views.grid())

    return router


def _file_routes(task: LabellingTask) -> APIRouter:
    router = APIRouter()

    @lru_cache(KEPT_PICTURES)
    def encoded(row: int, size: str) -> tuple[bytes, str]:
        return forms.encoded(task.data.picture(row), SIDES[size])

    @router.get("/images/{row}")
    def image(row: int, size: Literal["small", "large", "full"] = "large") -> Response:
        if not 0 <= row < len(task.data.has_features):
            raise HTTPException(404)
        content, media_type = encoded(row, size)
        return Response(content, media_type=media_type, headers={"Cache-Control": "private, max-age=86400"})

    @router.get("/")
    @router.get("/{name}")
    def file(name: str = "index.html") -> Response:
        if name not in FILES:
            raise HTTPException(404)
        return Response((resources.files("relvae.labelling") / "page" / name).read_bytes(), media_type=FILES[name])

    return router


def listen(port: int) -> socket.socket:
    """A socket on this machine alone. With 0, its port is any that is free."""
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot serve on port {port}: {error}. Choose another --port, or leave it out.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each reply waits 40 ms for its last packet.
    return listener


def server_for(views: Views, listener: socket.socket) -> tuple[uvicorn.Server, str]:
    """A server that is yet to be run on the socket, and its link."""
    token = secrets.token_urlsafe(16)
    config = uvicorn.Config(application(views, token), log_level="error", ws="none", timeout_graceful_shutdown=5)
    return uvicorn.Server(config), f"http://{HOST}:{listener.getsockname()[1]}/{token}/"
