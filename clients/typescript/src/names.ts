import { crc32 } from "node:zlib";

export type Id = string | number | bigint;

/** What every guard command takes. */
export interface Place {
  filter: string;
  item: string;
  key: string;
}

export interface NameOptions {
  /** The number of shards. Default: none. */
  shards?: number;
  /** The cache key. Default: `{filter}:{item}`. */
  key?: string;
  /** Whether ids are lower-cased, as by `:lower` in `pbf`. */
  lower?: boolean;
}

/** The shard that `item` belongs to, as the module and `pbf` compute it. */
export function shardOf(item: string, shards: number): number {
  return crc32(item) % shards;
}

/** Spells the ids of one table as `pbf` does. */
export class Names {
  readonly #lower: boolean;
  readonly #filters: { filter: string; aroundItem: string[] }[];

  constructor(table: string, options: NameOptions = {}) {
    const { shards = 0, key = "{filter}:{item}", lower = false } = options;
    if (!table) throw new RangeError("table must not be empty");
    if (!Number.isInteger(shards) || shards < 0 || shards > 65535) {
      throw new RangeError(`shards must be a whole number from 0 to 65535, not ${shards}`);
    }
    if (!key.includes("{item}")) throw new RangeError(`key must contain {item}: ${key}`);
    this.#lower = lower;
    this.#filters = Array.from({ length: shards || 1 }, (_, shard) => {
      const filter = shards ? `{${table}:${shard}}` : table;
      const aroundItem = key
        .split("{item}")
        .map((part) => part.replaceAll("{filter}", () => filter));
      return { filter, aroundItem };
    });
  }

  item(id: Id): string {
    if (typeof id === "string") return this.#lower ? id.toLowerCase() : id;
    if (typeof id === "bigint" || Number.isSafeInteger(id)) return String(id);
    // A number past 2^53 has been rounded, and would name another row.
    throw new TypeError(`an id must be a string, a bigint or a safe integer, not ${String(id)}`);
  }

  place(id: Id): Place {
    const item = this.item(id);
    const count = this.#filters.length;
    const { filter, aroundItem } = this.#filters[count > 1 ? shardOf(item, count) : 0];
    return { filter, item, key: aroundItem.join(item) };
  }
}
