// What the shared scenario cannot reach: JavaScript's types, DataLoader and the clients' options.
// These tests need a server with the module at REDIS_URL, which `make test-clients` starts.

import assert from "node:assert/strict";
import { after, beforeEach, test } from "node:test";
import DataLoader from "dataloader";
import { Redis } from "ioredis";
import { createClient, createClientPool } from "redis";
import { bytes, Cache, Names, type Send, TryLater } from "../src/index.js";
import { ioRedis } from "../src/ioredis.js";
import { nodeRedis } from "../src/node-redis.js";

const url = process.env.REDIS_URL ?? assert.fail("REDIS_URL is not set");
const redis = await createClient({ url }).connect();
const pool = createClientPool({ url });
await pool.connect();
const prefixed = new Redis(url, { keyPrefix: "app:" });
const send = nodeRedis(redis);
const never = (): never => assert.fail("the database was asked");

beforeEach(() => redis.flushAll());
after(() => Promise.all([redis.close(), pool.close(), prefixed.quit()]));

test("an id without a sure spelling is refused", () => {
  const names = new Names("users");
  assert.equal(names.place(2n ** 63n).key, "users:9223372036854775808");
  assert.equal(names.place(-7).key, "users:-7");
  for (const id of [2 ** 53, 1.5, Number.NaN, undefined, null, {}]) {
    assert.throws(() => names.place(id as number), /an id must be/);
  }
});

test("a bad option is named", () => {
  for (const option of [{ shards: -1 }, { shards: 65536 }, { key: "k" }, { timeoutMs: -1 }]) {
    assert.throws(() => new Cache(send, "users", option), new RegExp(Object.keys(option)[0]));
  }
  assert.throws(() => new Cache(redis as unknown as Send, "users"), /nodeRedis/);
});

for (const [name, client] of [
  ["a node-redis pool", nodeRedis(pool)],
  ["ioredis with a key prefix", ioRedis(prefixed)],
] as const) {
  test(`bytes are cached and invalidated through ${name}`, async () => {
    const cache = new Cache(client, "t", { codec: bytes });
    const row = Buffer.from([0xff, 0]);
    await cache.get(1, () => row);
    assert.deepEqual(await cache.get(1, never), row);
    await cache.invalidate(1);
    assert.equal(await cache.get(1, () => undefined), null);
  });
}

test("rows are matched by their item, and a falsy row is a row", async () => {
  const emails = new Cache<number>(send, "emails", { lower: true });
  const rows = await emails.getMany(["ADA", "ada", "x"], () => [["Ada", 0]]);
  assert.deepEqual(Object.fromEntries(rows), { ADA: 0, ada: 0 });
  assert.equal(await emails.get("aDa", never), 0);
});

test("a load that gives something unfit caches nothing, and frees its key", async () => {
  const cache = new Cache<unknown>(send, "t", { timeoutMs: 30_000 });
  await assert.rejects(
    cache.get(1, () => 1n),
    /BigInt/,
  );
  await assert.rejects(
    cache.getMany([2], () => ({ 2: "row" }) as never),
    /must give a Map/,
  );
  await assert.rejects(
    cache.getMany([3], () => [{ id: 3 }] as never),
    TypeError,
  );
  await assert.rejects(
    cache.getMany([4], () => ["Ada"] as never),
    /must give a Map/,
  );
  assert.match(await redis.info("cacheguard"), /loads_in_flight:0/);
  assert.equal((await cache.getMany([1, 2, 3, 4], (ids) => ids.map((id) => [id, id]))).size, 4);
});

test("DataLoader makes one query, and fails only the id that is being loaded", async () => {
  await redis.sendCommand(["PBF.RESERVE", "t", "0.01", "100"]);
  await redis.sendCommand(["GUARD.CONFIG", "t", "lease-ms", "60000"]);
  await redis.sendCommand(["GUARD.GET", "t", "3", "t:3"]);
  const queries: number[][] = [];
  const batch = new Cache<string>(send, "t", { timeoutMs: 0 }).batch((ids: number[]) => {
    queries.push(ids);
    return new Map([[2, "Ada"]]);
  });
  const [one, two, three, again] = await new DataLoader(batch, { cache: false }).loadMany([
    1, 2, 3, 2,
  ]);
  assert.deepEqual([one, two, again, queries], [null, "Ada", "Ada", [[1, 2]]]);
  assert.ok(three instanceof TryLater);
});
