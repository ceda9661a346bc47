// Reads and writes one table through cacheguard, with node-redis.

import { setTimeout as sleep } from "node:timers/promises";
import { crc32 } from "node:zlib";

/** `(args) => client.sendCommand(args)`. On a cluster, `args[1]` is the key to route by. */
export type Send = (args: string[]) => Promise<unknown>;

/** Queries the SQL primary, and gives null if there is no such row. */
export type Load = () => Promise<string | null>;

type Answer =
  ["HIT" | "MISS", string] | ["NULL" | "BLOCKED" | "INVALID", null] | ["BUSY" | "SHED", number];

/** Nothing is known about the row. Answer 503, never 404. */
export class TryLater extends Error {
  constructor(readonly waitMs: number) {
    super(`try again in ${waitMs} ms`);
  }
}

/** The shard that `item` belongs to, as the module and `pbf` compute it. */
export function shardOf(item: string, shards: number): number {
  return crc32(item) % shards;
}

/** Rows are cached at `table:id`, or at `{table:shard}:id` when `shards` is not 0. */
export class GuardedCache {
  constructor(
    private readonly send: Send,
    private readonly table: string,
    private readonly shards: number = 0,
  ) {}

  /** Gives the row, or null if it does not exist. */
  async read(item: string, load: Load, timeoutMs: number = 1000): Promise<string | null> {
    const deadline = performance.now() + timeoutMs;
    for (;;) {
      const [word, payload] = (await this.guard("GET", item)) as Answer;
      switch (word) {
        case "HIT":
          return payload;
        case "NULL":
        case "BLOCKED":
        case "INVALID":
          return null;
        case "MISS":
          return this.fill(item, payload, load);
        default: {
          const left = deadline - performance.now();
          if (word !== "BUSY" || left <= 0) throw new TryLater(payload); // SHED, or BUSY for too long
          await sleep(Math.min(payload, left));
        }
      }
    }
  }

  /** Call between INSERT and COMMIT. If `commit` is never called, roll back. */
  async insert(item: string, commit: () => Promise<unknown>): Promise<void> {
    await this.send(["PBF.ADD", this.filter(item), item]);
    try {
      await commit();
    } finally {
      await this.guard("ADD", item); // A commit whose reply was lost has still happened.
    }
  }

  /** Call after an UPDATE or DELETE has committed. */
  async invalidate(item: string): Promise<void> {
    await this.send(["DEL", this.key(item)]);
  }

  /** Call after a DELETE has committed, if the id is never used again. */
  async retire(item: string): Promise<void> {
    await this.invalidate(item);
    await this.send(["PBF.DEL", this.filter(item), item]);
  }

  private async fill(item: string, token: string, load: Load): Promise<string | null> {
    // A report that is lost costs one lease period, so it must not fail the read.
    const report = (verb: string, ...args: string[]): Promise<unknown> =>
      this.guard(verb, item, token, ...args).catch((error) => console.warn(`${verb}: ${error}`));
    try {
      const row = await load();
      await (row === null ? report("NULL") : report("SET", row));
      return row;
    } catch (error) {
      await report("FAIL");
      throw error;
    }
  }

  private filter(item: string): string {
    return this.shards ? `{${this.table}:${shardOf(item, this.shards)}}` : this.table;
  }

  private key(item: string): string {
    return `${this.filter(item)}:${item}`;
  }

  private guard(verb: string, item: string, ...args: string[]): Promise<unknown> {
    return this.send([`GUARD.${verb}`, this.filter(item), item, this.key(item), ...args]);
  }
}
