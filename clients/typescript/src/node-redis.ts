import { RESP_TYPES } from "redis";
import type { Command, Send } from "./wire.js";

const options = { typeMapping: { [RESP_TYPES.BLOB_STRING]: Buffer } };
type Rest = [command: Command, rawReplies: typeof options];

interface Single {
  sendCommand(...rest: Rest): Promise<unknown>;
}

interface Sentinel {
  getMasterNode(): unknown;
  sendCommand(mayUseReplica: boolean, ...rest: Rest): Promise<unknown>;
}

interface Cluster {
  getSlotMaster(slot: number): unknown;
  sendCommand(firstKey: string, mayUseReplica: boolean, ...rest: Rest): Promise<unknown>;
}

/** Takes what `createClient`, `createClientPool`, `createSentinel` or `createCluster` gave. */
export function nodeRedis(client: Single | Sentinel | Cluster): Send {
  if ("getSlotMaster" in client) {
    return (command, replica) => client.sendCommand(command[1], replica, command, options);
  }
  if ("getMasterNode" in client) {
    return (command, replica) => client.sendCommand(replica, command, options);
  }
  return (command) => client.sendCommand(command, options);
}
