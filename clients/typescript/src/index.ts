export { Cache, type Load, type LoadMany, type Options } from "./cache.js";
export { bytes, type Codec, json, text } from "./codec.js";
export { type Id, type NameOptions, Names, type Place, shardOf } from "./names.js";
export { type Command, type Send, TryLater } from "./wire.js";
