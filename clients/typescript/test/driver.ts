// Puts the library under the shared scenario; see clients/README.md.

import { createInterface } from "node:readline";
import { Cache, Names, type Send, shardOf, TryLater, text } from "../src/index.js";

const [library, protocol, topology, port, table, shards, replicaPort] = process.argv.slice(2);
const RESP = protocol === "3" ? 3 : 2;
const ignore = (): void => {};

interface Connection {
  send: Send;
  get(key: string): Promise<unknown>;
}

async function connectNodeRedis(node: { host: string; port: number }): Promise<Connection> {
  const { createClient, createCluster, createSentinel } = await import("redis");
  const { nodeRedis } = await import("../src/node-redis.js");
  const client =
    topology === "cluster"
      ? createCluster({
          RESP,
          rootNodes: [{ socket: node }],
          defaults: { disableOfflineQueue: true },
        })
      : topology === "sentinel"
        ? createSentinel({ RESP, name: "mymaster", sentinelRootNodes: [node] })
        : createClient({ RESP, socket: node, disableOfflineQueue: true });
  client.on("error", ignore);
  await client.connect();
  return { send: nodeRedis(client), get: (key) => client.get(key) };
}

async function connectIoRedis(node: { host: string; port: number }): Promise<Connection> {
  const { Cluster, Redis } = await import("ioredis");
  const { ioRedis } = await import("../src/ioredis.js");
  const options = { protocol: RESP, maxRetriesPerRequest: 1 } as const;
  const client =
    topology === "cluster"
      ? new Cluster([node], { redisOptions: options })
      : topology === "sentinel"
        ? new Redis({ ...options, name: "mymaster", sentinels: [node] })
        : new Redis({ ...options, ...node });
  client.on("error", ignore);
  return { send: ioRedis(client), get: (key) => client.get(key) };
}

const connect = (port: string): Promise<Connection> =>
  (library === "ioredis" ? connectIoRedis : connectNodeRedis)({ host: "127.0.0.1", port: +port });
const primary = await connect(port);
const replica = replicaPort === "0" ? undefined : (await connect(replicaPort)).send;
const caches = new Map<string, Cache<string>>();
const waiting = new Map<string, (answer: string[]) => void>();

function cacheFor(ms: string): Cache<string> {
  const options = { shards: +shards, codec: text, timeoutMs: +ms, replica };
  const cache = caches.get(ms) ?? new Cache(primary.send, table, options);
  caches.set(ms, cache);
  return cache;
}

async function ask(call: string, ...question: string[]): Promise<Map<string, string>> {
  console.log([call, ...question].join(" "));
  const [word, ...rows] = await new Promise<string[]>((resolve) => waiting.set(call, resolve));
  if (word === "fail") throw new Error("the database is down");
  return new Map(rows.map((row) => row.split("=") as [string, string]));
}

async function repeat(count: number, once: () => Promise<unknown>): Promise<void> {
  for (let turn = 0; turn < count; turn++) await once();
}

async function run(call: string, [verb, option, ...ids]: string[]): Promise<string> {
  const [id] = ids;
  const load = async (id: string): Promise<string | undefined> =>
    (await ask(call, "load", id)).get(id);
  if (verb === "shard") return String(shardOf(id, +option));
  if (verb === "key")
    return new Names(table, { shards: +shards, key: option, lower: true }).place(id).key;
  const cache = cacheFor(verb === "hits" ? "1000" : option);
  switch (verb) {
    case "get": {
      const row = await cache.get(id, load);
      return row === null ? "found" : `found ${id}=${row}`;
    }
    case "get_many": {
      const rows = await cache.getMany(ids, (ids) => ask(call, "load", ...ids));
      return ["found", ...Array.from(rows, (pair) => pair.join("="))].join(" ");
    }
    case "insert":
      await cache.insert(id, () => ask(call, "commit"));
      break;
    case "hits":
      await repeat(+option, () => cache.get(id, load));
      break;
    case "gets":
      await repeat(+option, () => primary.get(id));
      break;
    default:
      await cache[verb as "announce" | "add" | "invalidate" | "retire"](id);
  }
  return "done";
}

function failure(error: Error): string {
  return `${error instanceof TryLater ? "later" : "error"} ${error.message.replaceAll("\n", " ")}`;
}

for await (const line of createInterface({ input: process.stdin })) {
  const [call, ...words] = line.split(" ");
  const answer = waiting.get(call);
  if (answer) answer(words);
  else
    void run(call, words)
      .catch(failure)
      .then((outcome) => console.log(`${call} ${outcome}`));
}
process.exit();
