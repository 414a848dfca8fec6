"""A tiny blog that limits its callers, counts views and counts likes, with tallybit."""

import asyncio
import logging
import os
from typing import Annotated
from urllib.parse import quote
from uuid import uuid4

import httpx
import uvicorn
from fastapi import Depends, FastAPI, Header, HTTPException, Request, Response

TALLYBIT_URL = os.environ.get("TALLYBIT_URL", "http://127.0.0.1:8080")
TALLYBIT_TOKEN = os.environ.get("TALLYBIT_TOKEN")
# Longer than tallybit's own deadline of a second, so that its answer normally comes first.
TIMEOUT_SECONDS = 2
# The pause before each try.
PAUSES_SECONDS = [0, 0.1, 0.2, 0.4, 0.8]

client = httpx.AsyncClient(base_url=TALLYBIT_URL, timeout=TIMEOUT_SECONDS)
log = logging.getLogger("blog")


async def tallybit(method: str, path: str, change: object = None) -> httpx.Response:
    """Returns tallybit's reply if it is a success or a 429, and raises otherwise."""
    # A try whose reply is lost may have counted. With one key for all tries, they count once.
    headers = {"Idempotency-Key": str(uuid4())}
    if TALLYBIT_TOKEN:
        headers["Authorization"] = f"Bearer {TALLYBIT_TOKEN}"

    for pause in PAUSES_SECONDS:
        await asyncio.sleep(pause)
        try:
            reply = await client.request(method, path, headers=headers, json=change)
        except httpx.TransportError as error:
            log.warning("no reply from tallybit: %r", error)
            continue
        if reply.is_success or reply.status_code == 429:
            return reply
        log.warning("tallybit answered %d: %s", reply.status_code, reply.text)
        # A 4xx would only be refused again. A 400 is a bad id; any other is not our caller's fault.
        if reply.status_code == 400:
            raise HTTPException(400, "That id is not valid")
        if reply.status_code < 500:
            raise HTTPException(502, "The counters refused the request")
    raise HTTPException(503, "The counters are unavailable, and this may or may not have counted")


def segment(text: str) -> str:
    """Makes a user's text one segment of a path."""
    # URL libraries and proxies resolve `.` and `..`, some even when they are encoded.
    if text in ("", ".", ".."):
        raise HTTPException(400, "That id is not valid")
    return quote(text, safe="")


async def current_user(x_user: Annotated[str | None, Header()] = None) -> str | None:
    # This is NOT authentication: anyone can send any name. A real application uses its own here.
    return x_user


User = Annotated[str | None, Depends(current_user)]


async def limit(request: Request, response: Response, user: User) -> None:
    """Limits each user, and each address without one, by the `default` policy."""
    address = request.client.host if request.client else "unknown"
    caller = f"user:{user}" if user else f"address:{address}"
    # Only POST reads the idempotency key. GET would charge each try.
    reply = await tallybit("POST", f"/ratelimit/{segment(caller)}")
    headers = {
        name: value
        for name, value in reply.headers.items()
        if name.startswith(("ratelimit", "x-ratelimit-", "retry-after"))
    }
    if reply.status_code == 429:
        raise HTTPException(429, "Too many requests", headers)
    response.headers.update(headers)


app = FastAPI(dependencies=[Depends(limit)])


# FastAPI decodes %2F before it picks a route, so an id with a slash needs `:path`.
@app.get("/posts/{post:path}")
async def view(post: str) -> dict[str, str | int]:
    """One call counts the view and returns all the post's counts."""
    reply = await tallybit("PATCH", f"/posts/{segment(post)}/stats", {"incr": {"views": 1}})
    values = reply.json()["values"]
    return {"post": post, "views": values["views"], "likes": values["likes"]}


@app.put("/posts/{post:path}/like")
async def like(post: str, user: User) -> dict[str, str | int | bool]:
    """tallybit remembers who has liked a post, so a second like changes nothing."""
    if not user:
        raise HTTPException(401, "Sign in to like a post")
    reply = await tallybit("PUT", f"/posts/{segment(post)}/stats/likes/actors/{segment(user)}")
    body = reply.json()
    return {"post": post, "likes": body["value"], "changed": body["changed"]}


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(os.environ.get("PORT", "3000")))
