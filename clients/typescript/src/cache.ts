import { setTimeout as sleep } from "node:timers/promises";
import { type Codec, json } from "./codec.js";
import { type Id, type NameOptions, Names, type Place } from "./names.js";
import {
  type Answer,
  afterFailure,
  ask,
  type Command,
  isMoving,
  MOVING_WAIT_MS,
  peek,
  perFilter,
  report,
  type Send,
  TryLater,
  warn,
} from "./wire.js";

type Awaitable<T> = T | PromiseLike<T>;
type Loaded<Row> = Iterable<readonly [Id, Row | null | undefined]>;

/** Queries the SQL primary, outside any open transaction. Gives null or undefined for no row. */
export type Load<Key, Row> = (id: Key) => Awaitable<Row | null | undefined>;

/** Like `Load`, for all the misses at once. Gives the rows that exist, as a Map or as pairs. */
export type LoadMany<Key, Row> = (ids: Key[]) => Awaitable<Loaded<Row>>;

export interface Options<Row> extends NameOptions {
  /** How rows are stored. Default: JSON. */
  codec?: Codec<Row>;
  /** How long to wait for another loader, or for a slot to move. Default: 1000. */
  timeoutMs?: number;
  /** A client that is asked for hits first. It may lag behind an invalidation. */
  replica?: Send;
}

/** One item of a read, and what is known of it so far. */
interface Wanted<Key, Row> extends Place {
  id: Key;
  outcome?: Row | null | TryLater;
}

/** The cached rows of one table. */
export class Cache<Row> {
  readonly names: Names;
  readonly #send: Send;
  readonly #replica: Send | undefined;
  readonly #codec: Codec<Row>;
  readonly #timeoutMs: number;

  constructor(redis: Send, table: string, options: Options<Row> = {}) {
    const { codec = json as Codec<Row>, timeoutMs = 1000, replica } = options;
    if (typeof redis !== "function" || (replica && typeof replica !== "function")) {
      throw new TypeError("wrap each Redis client in nodeRedis() or ioRedis()");
    }
    if (!(timeoutMs >= 0)) throw new RangeError(`timeoutMs must be 0 or more, not ${timeoutMs}`);
    this.names = new Names(table, options);
    this.#send = redis;
    this.#replica = replica;
    this.#codec = codec;
    this.#timeoutMs = timeoutMs;
  }

  /** Gives the row, or null if there is none. Throws `TryLater`, or what `load` throws. */
  async get<Key extends Id>(id: Key, load: Load<Key, Row>): Promise<Row | null> {
    let first: Answer[] | undefined;
    if (!this.#replica) {
      // A hit needs none of the read loop.
      const place = this.names.place(id);
      try {
        const command: Command = ["GUARD.GET", place.filter, place.item, place.key];
        first = [(await this.#send(command, false)) as Answer];
      } catch (error) {
        first = await afterFailure(this.#send, [place], error);
      }
      if (first[0][0].toString() === "HIT") return this.#codec.decode(first[0][1] as Buffer);
    }
    const [outcome] = await this.#read([id], async () => [[id, await load(id)]], first);
    if (outcome instanceof TryLater) throw outcome;
    return outcome;
  }

  /** Gives the rows that exist, in the order asked. */
  async getMany<Key extends Id>(
    ids: readonly Key[],
    load: LoadMany<Key, Row>,
  ): Promise<Map<Key, Row>> {
    const rows = new Map<Key, Row>();
    for (const [i, outcome] of (await this.#read(ids, load)).entries()) {
      if (outcome instanceof TryLater) throw outcome;
      if (outcome !== null) rows.set(ids[i], outcome);
    }
    return rows;
  }

  /** A batch function for DataLoader. Only the ids that it concerns fail with `TryLater`. */
  batch<Key extends Id>(
    load: LoadMany<Key, Row>,
  ): (ids: readonly Key[]) => Promise<(Row | null | TryLater)[]> {
    return (ids) => this.#read(ids, load);
  }

  /** Call in place of the commit of an INSERT. If `commit` is never called, roll back. */
  async insert<Result>(id: Id, commit: () => Awaitable<Result>): Promise<Result> {
    await this.announce(id);
    try {
      return await commit();
    } finally {
      await this.add(id); // A commit whose reply was lost has still happened.
    }
  }

  /** Puts the id into the filter. Call before an INSERT commits, and roll back on an error. */
  async announce(id: Id): Promise<void> {
    const { filter, item } = this.names.place(id);
    await this.#write(["PBF.ADD", filter, item]);
  }

  /** Puts the id into the filter and drops what is cached. Call after an INSERT's commit. */
  async add(id: Id): Promise<void> {
    const { filter, item, key } = this.names.place(id);
    await this.#write(["GUARD.ADD", filter, item, key]);
  }

  /** Drops what is cached. Call after an UPDATE or DELETE has committed. */
  async invalidate(id: Id): Promise<void> {
    await this.#write(["DEL", this.names.place(id).key]);
  }

  /** Also takes the id out of the filter. Call only if it is never used again. */
  async retire(id: Id): Promise<void> {
    const { filter, item } = this.names.place(id);
    await this.invalidate(id);
    await this.#write(["PBF.DEL", filter, item]);
  }

  async #write(command: Command): Promise<unknown> {
    const deadline = performance.now() + this.#timeoutMs;
    for (;;) {
      try {
        return await this.#send(command, false);
      } catch (error) {
        if (!isMoving(error) || performance.now() >= deadline) throw error;
        await sleep(MOVING_WAIT_MS);
      }
    }
  }

  /** `first` holds the answer that the caller already has for its only id. */
  async #read<Key extends Id>(
    ids: readonly Key[],
    load: LoadMany<Key, Row>,
    first?: Answer[],
  ): Promise<(Row | null | TryLater)[]> {
    const began = performance.now();
    const byItem = new Map<string, Wanted<Key, Row>>();
    const inOrder = ids.map((id) => {
      const place = this.names.place(id);
      const wanted: Wanted<Key, Row> = byItem.get(place.item) ?? { ...place, id };
      byItem.set(place.item, wanted);
      return wanted;
    });

    let pending = [...byItem.values()];
    const replica = this.#replica;
    if (replica) {
      const values = await perFilter(pending, (group) => peek(replica, group, true));
      for (const [wanted, value] of values) if (value) wanted.outcome = this.#codec.decode(value);
      pending = pending.filter(({ outcome }) => outcome === undefined);
    }

    let answers = await perFilter(pending, async (group) => first ?? ask(this.#send, group));
    for (;;) {
      const misses = answers.filter(([, [word]]) => word.toString() === "MISS");
      if (misses.length > 0) await this.#fill(misses, load); // First, since others wait for these.

      const leftMs = began + this.#timeoutMs - performance.now();
      let waitMs = leftMs;
      for (const [wanted, answer] of answers) {
        if (wanted.outcome !== undefined) continue;
        if (answer[0].toString() !== "BUSY" || leftMs <= 0) wanted.outcome = this.#settle(answer);
        else waitMs = Math.min(waitMs, answer[1] as number);
      }
      pending = pending.filter(({ outcome }) => outcome === undefined);
      if (pending.length === 0) break;
      await sleep(waitMs);
      const waited = String(Math.floor(performance.now() - began));
      const again = await Promise.all(
        pending.map((one) => ask(this.#send, [one], "WAITED", waited)),
      );
      answers = pending.map((wanted, i) => [wanted, again[i][0]]);
    }
    return inOrder.map(({ outcome }) => outcome ?? null);
  }

  #settle([word, payload]: Answer): Row | null | TryLater {
    switch (word.toString()) {
      case "HIT":
        return this.#codec.decode(payload as Buffer) ?? null;
      case "NULL":
      case "BLOCKED":
      case "INVALID":
        return null;
      case "BUSY":
        return new TryLater("another load or a slot move is under way", payload as number);
      default:
        if (payload instanceof TryLater) return payload;
        return new TryLater("the guard refused a load", payload as number);
    }
  }

  async #fill<Key>(misses: [Wanted<Key, Row>, Answer][], load: LoadMany<Key, Row>): Promise<void> {
    const wanted = misses.map(([one]) => one);
    let values: (string | Buffer | null)[];
    try {
      const rows = this.#byItem(await load(wanted.map(({ id }) => id)));
      values = wanted.map((one) => {
        one.outcome = rows.get(one.item) ?? null;
        return one.outcome === null ? null : this.#codec.encode(one.outcome);
      });
    } catch (error) {
      await report(this.#send, misses, "failed");
      // A key that was only being refreshed still holds its value.
      const kept = await perFilter(wanted, (group) => peek(this.#send, group, false));
      if (kept.filter(([, value]) => value).length < wanted.length) throw error;
      warn(`serving cached rows, since their refresh failed: ${error}`);
      for (const [one, value] of kept) one.outcome = this.#settle(["HIT", value]);
      return;
    }
    await report(this.#send, misses, values);
  }

  #byItem(loaded: Loaded<Row>): Map<string, Row | null | undefined> {
    // Anything else would be taken for "no rows", and cached so.
    const pairs = loaded?.[Symbol.iterator] ? Array.from(loaded) : undefined;
    if (!pairs?.every((pair) => Array.isArray(pair) && pair.length === 2)) {
      throw new TypeError("load must give a Map, or [id, row] pairs");
    }
    return new Map(pairs.map(([id, row]) => [this.names.item(id), row]));
  }
}
