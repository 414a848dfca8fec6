// Counts, ranks, reserves, settles and meets a 429, through a generated client.

import assert from "node:assert";
import createClient from "openapi-fetch";

/** @type {import("openapi-fetch").Client<import("./tallybit.js").paths>} */
const client = createClient({ baseUrl: process.argv[2] });

const views = /** @type {const} */ ({ path: { id: "home", field: "views" } });
await client.POST("/pages/{id}/traffic/{field}:incr", { params: views });
await client.POST("/pages/{id}/traffic/{field}:incr", { params: views, body: { by: 2 } });
const record = await client.GET("/pages/{id}/traffic", { params: { path: { id: "home" } } });
assert(record.data);
console.log(`views: ${record.data.values.views}`);
// @ts-expect-error The layout has no such field.
assert(record.data.values.likes === undefined);

// A ranking follows its values by a moment.
await new Promise((resolve) => setTimeout(resolve, 2000));
const top = await client.GET("/pages/traffic:top", { params: { query: { field: "views" } } });
assert(top.data);
console.log(`top: ${top.data.records[0].id} ${top.data.records[0].value}`);

/** @param {number} cost */
function reserve(cost) {
  const checks = [{ id: "acme", policy: "tokens", cost }];
  return client.POST("/_/reservations", { body: { checks } });
}

const held = await reserve(400);
assert(held.data);
const settled = await client.POST("/_/reservations/{reservation}/settle", {
  params: { path: { reservation: held.data.reservation } },
  body: { costs: [100] },
});
assert(settled.data && !settled.data.repeated);
const next = await reserve(1);
assert(next.data);
console.log(`settled: ${next.data.results[0].remaining} left`);

const refused = await reserve(950);
assert(refused.error && refused.response.headers.has("Retry-After"));
console.log(`refused: ${refused.error.code}`);
