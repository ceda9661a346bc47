import { type Cluster, Command, type Redis } from "ioredis";
import type { Send } from "./wire.js";

/** ioredis knows no module's keys, and would send the command to a random node of a cluster. */
class RoutedCommand extends Command {
  override getKeys(): string[] {
    return [this.args[0] as string];
  }
}

/** Takes a `Redis`, with or without `sentinels`, or a `Cluster`. */
export function ioRedis(client: Redis | Cluster): Send {
  // Not `client.call`, which would put `keyPrefix` on the key of DEL and not on the guard's.
  return ([name, ...args]) =>
    client.sendCommand(new RoutedCommand(name.toLowerCase(), args)) as Promise<unknown>;
}
