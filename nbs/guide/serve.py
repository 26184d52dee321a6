"""A saved run behind HTTP. RUN names its folder."""

import os
import threading
from pathlib import Path
from typing import Annotated

import pandas as pd
from fastapi import FastAPI, Query, Request
from fastapi.responses import JSONResponse
from filelock import FileLock

import dgnn_nb

RUN = Path(os.environ["RUN"])
app, loading = FastAPI(), threading.Lock()
version, model = (RUN / "run.json").read_bytes(), dgnn_nb.load_model(RUN)


def current(wait: bool = False) -> dgnn_nb.Recommender:
    """The latest model. While one thread opens a newer run, the others use the old one."""
    global version, model
    if (RUN / "run.json").read_bytes() != version and loading.acquire(blocking=wait):
        try:
            if (latest := (RUN / "run.json").read_bytes()) != version:
                model, version = dgnn_nb.load_model(RUN), latest
        finally:
            loading.release()
    return model


@app.get("/recommend")
def recommend(
    user: str,
    k: Annotated[int, Query(ge=1, le=100)] = 10,
    recent: Annotated[list[str] | None, Query(max_length=100)] = None,
) -> list[str]:
    return current().recommend(user, k, recent=recent, unknown="popular")["item"].tolist()


@app.post("/events", status_code=204)
def add(events: list[dict[str, str | float]]) -> None:
    with FileLock(f"{RUN}.lock"):  # one update at a time, across the workers
        current(wait=True).update(pd.DataFrame(events)).save(RUN, overwrite=True)


@app.exception_handler(dgnn_nb.InputError)
def refuse(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, status_code=422)
