// The commands of a read, and what their failures mean.

import type { Place } from "./names.js";

export type Command = [name: string, firstKey: string, ...rest: (string | Buffer)[]];

/** Sends one command, and gives bulk strings as Buffers. `nodeRedis` and `ioRedis` make one. */
export type Send = (command: Command, mayUseReplica: boolean) => Promise<unknown>;

/** The word is a Buffer or a string, depending on the client. A failure is a SHED. */
export type Answer = [word: string | Buffer, payload: Buffer | number | null | TryLater];

export const MOVING_WAIT_MS = 20;
const FAILURE_WAIT_MS = 1000;

/** Nothing is known about the row. Answer 503, never 404, and do not query the database. */
export class TryLater extends Error {
  override readonly name = "TryLater";

  constructor(
    why: string,
    readonly waitMs: number,
    options?: ErrorOptions,
  ) {
    super(`try again in ${waitMs} ms: ${why}`, options);
  }
}

/** A cluster client goes round TRYAGAIN, ASK and MOVED for a while, and then gives up. */
const MOVING = /^(TRYAGAIN|Too many Cluster redirections($|.*\b(TRYAGAIN|ASK|MOVED)\b))/;

export function isMoving(error: unknown): boolean {
  return error instanceof Error && MOVING.test(error.message);
}

function refusesWrites(error: unknown): boolean {
  return error instanceof Error && /^(MISCONF|NOREPLICAS)/.test(error.message);
}

/** The values that plain MGET finds at `places`, which share a filter. None after a failure. */
export async function peek(
  send: Send,
  places: Place[],
  onReplica: boolean,
): Promise<(Buffer | null)[]> {
  const command = ["MGET"].concat(places.map(({ key }) => key)) as Command;
  return (await send(command, onReplica).catch(() => [])) as (Buffer | null)[];
}

/** An answer for each of `places`, which share a filter. `options` are for a single place. */
export async function ask(send: Send, places: Place[], ...options: string[]): Promise<Answer[]> {
  const command: Command = [places.length > 1 ? "GUARD.MGET" : "GUARD.GET", places[0].filter];
  for (const { item, key } of places) command.push(item, key, ...options);
  try {
    const reply = await send(command, false);
    const answers = (places.length > 1 ? reply : [reply]) as (Answer | Error)[];
    return answers.map((answer) => (Array.isArray(answer) ? answer : failed(answer)));
  } catch (error) {
    return afterFailure(send, places, error);
  }
}

/** What stands in for the guard's answers. */
export async function afterFailure(send: Send, places: Place[], cause: unknown): Promise<Answer[]> {
  if (isMoving(cause)) return places.map(() => ["BUSY", MOVING_WAIT_MS]);
  const values = refusesWrites(cause) ? await peek(send, places, false) : [];
  return places.map((_, i) => (values[i] ? ["HIT", values[i]] : failed(cause)));
}

function failed(cause: unknown): Answer {
  return ["SHED", new TryLater(`Redis failed: ${cause}`, FAILURE_WAIT_MS, { cause })];
}

/** Ends the load of each miss, with its value, with null for no row, or as failed. */
export async function report(
  send: Send,
  misses: [Place, Answer][],
  values: (string | Buffer | null)[] | "failed",
): Promise<void> {
  const replies = await Promise.allSettled(
    misses.map(async ([{ filter, item, key }, [, token]], i) => {
      const load = [filter, item, key, token as Buffer] as const;
      if (values === "failed") return send(["GUARD.FAIL", ...load], false);
      const value = values[i];
      return send(value === null ? ["GUARD.NULL", ...load] : ["GUARD.SET", ...load, value], false);
    }),
  );
  // A report that is lost costs one lease period, so it must not fail the read.
  const lost = replies.find((reply) => reply.status === "rejected");
  if (lost) warn(`could not report a load: ${lost.reason}`);
}

export function warn(message: string): void {
  process.emitWarning(message, "cacheguard");
}

/** Runs `send` for each filter's places, all at once, and pairs each place with its reply. */
export async function perFilter<P extends Place, Reply>(
  places: P[],
  send: (group: P[]) => Promise<Reply[]>,
): Promise<[P, Reply][]> {
  const groups = new Map<string, P[]>();
  for (const place of places) {
    const group = groups.get(place.filter);
    if (group) group.push(place);
    else groups.set(place.filter, [place]);
  }
  const paired = async (group: P[]): Promise<[P, Reply][]> =>
    (await send(group)).map((reply, i) => [group[i], reply]);
  return (await Promise.all(Array.from(groups.values(), paired))).flat();
}
