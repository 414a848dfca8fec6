// A tiny blog that limits its callers, counts views and counts likes, with tallybit.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import express from "express";

const { TALLYBIT_URL = "http://127.0.0.1:8080", TALLYBIT_TOKEN, PORT = "3000" } = process.env;
// Longer than tallybit's own deadline of a second, so that its answer normally comes first.
const TIMEOUT_MS = 2000;
// The pause before each try.
const PAUSES_MS = [0, 100, 200, 400, 800];

class HttpError extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/**
 * Returns tallybit's reply if it is a success or a 429, and throws otherwise.
 * @param {string} method
 * @param {string} path
 * @param {object} [change]
 * @returns {Promise<{status: number, headers: Headers, body: any}>}
 */
async function tallybit(method, path, change) {
  // A try whose reply is lost may have counted. With one key for all tries, they count once.
  const headers = new Headers({ "Idempotency-Key": randomUUID() });
  if (TALLYBIT_TOKEN) headers.set("Authorization", `Bearer ${TALLYBIT_TOKEN}`);

  for (const pause of PAUSES_MS) {
    if (pause) await sleep(pause);
    let reply, text;
    try {
      const [body, signal] = [JSON.stringify(change), AbortSignal.timeout(TIMEOUT_MS)];
      reply = await fetch(TALLYBIT_URL + path, { method, headers, body, signal });
      text = await reply.text();
    } catch (error) {
      console.warn(`no reply from tallybit: ${error}`);
      continue;
    }
    const { status } = reply;
    if (reply.ok || status === 429) {
      return { status, headers: reply.headers, body: JSON.parse(text) };
    }
    console.warn(`tallybit answered ${status}: ${text}`);
    // A 4xx would only be refused again. A 400 is a bad id; any other is not our caller's fault.
    if (status === 400) throw new HttpError(400, "That id is not valid");
    if (status < 500) throw new HttpError(502, "The counters refused the request");
  }
  throw new HttpError(503, "The counters are unavailable, and this may or may not have counted");
}

/**
 * Makes a user's text one segment of a path. No encoding keeps a URL from resolving `.` and `..`.
 * @param {string} id
 */
function segment(id) {
  if (["", ".", ".."].includes(id)) throw new HttpError(400, "That id is not valid");
  return encodeURIComponent(id);
}

/**
 * This is NOT authentication: anyone can send any name. A real application uses its own here.
 * @param {express.Request} request
 */
function currentUser(request) {
  return request.get("X-User");
}

const app = express();

// Limits each user, and each address without one, by the `default` policy.
app.use(async (request, response, next) => {
  const user = currentUser(request);
  const caller = user ? `user:${user}` : `address:${request.ip}`;
  // Only POST reads the idempotency key. GET would charge each try.
  const { status, headers } = await tallybit("POST", `/ratelimit/${segment(caller)}`);
  for (const [name, value] of headers) {
    if (/^(ratelimit|x-ratelimit-|retry-after)/.test(name)) response.set(name, value);
  }
  if (status === 429) throw new HttpError(429, "Too many requests");
  next();
});

// One call counts the view and returns all the post's counts.
app.get("/posts/:post", async (request, response) => {
  const { post } = request.params;
  const { body } = await tallybit("PATCH", `/posts/${segment(post)}/stats`, { incr: { views: 1 } });
  response.json({ post, views: body.values.views, likes: body.values.likes });
});

// tallybit remembers who has liked a post, so a second like changes nothing.
app.put("/posts/:post/like", async (request, response) => {
  const [{ post }, user] = [request.params, currentUser(request)];
  if (!user) throw new HttpError(401, "Sign in to like a post");
  const path = `/posts/${segment(post)}/stats/likes/actors/${segment(user)}`;
  const { body } = await tallybit("PUT", path);
  response.json({ post, likes: body.value, changed: body.changed });
});

/** @type {express.ErrorRequestHandler} */
const showError = (error, _request, response, next) => {
  if (error instanceof HttpError) response.status(error.status).json({ detail: error.message });
  else next(error);
};
app.use(showError);

app.listen(Number(PORT), "127.0.0.1", (error) => {
  if (error) throw error;
  console.log(`Listening on http://127.0.0.1:${PORT}`);
});
