// Puts the example under the shared scenario; see tests/examples/clients.rs.

import { createInterface } from "node:readline";
import { createClient } from "redis";
import { GuardedCache, shardOf, TryLater } from "./guarded-cache.js";

const [port, protocol, shards] = process.argv.slice(2).map(Number);
const RESP = protocol === 3 ? 3 : 2;
const client = await createClient({ url: `redis://127.0.0.1:${port}`, RESP }).connect();
const cache = new GuardedCache((args) => client.sendCommand(args), "users", shards);
const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

async function ask(question: string): Promise<string | null> {
  console.log(question);
  const answer: string = (await lines.next()).value;
  if (answer === "fail") throw new Error("the database is down");
  return answer === "none" ? null : answer;
}

async function run(verb: string, item: string, number: number): Promise<string> {
  if (verb === "read") {
    const row = await cache.read(item, () => ask("load"), number);
    return row === null ? "absent" : `found ${row}`;
  }
  if (verb === "shard") return String(shardOf(item, number));
  if (verb === "insert") await cache.insert(item, () => ask("commit"));
  if (verb === "invalidate") await cache.invalidate(item);
  if (verb === "retire") await cache.retire(item);
  return "done";
}

for await (const line of lines) {
  const [verb, item, number] = line.split(" ");
  const failed = (error: Error): string => (error instanceof TryLater ? "later" : `error ${error}`);
  console.log(await run(verb, item, Number(number)).catch(failed));
}
client.destroy();
