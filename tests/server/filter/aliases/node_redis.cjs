// Runs every typed Bloom helper of node-redis against the server on the given socket.

const { deepStrictEqual: equal, ok, rejects } = require("node:assert");
const { createClient, RESP_TYPES } = require("redis");

/** @param {2 | 3} protocol */
async function check(protocol) {
  const client = await createClient({ socket: { path: process.argv[2] }, RESP: protocol }).connect();
  await client.flushAll();
  const { bf } = client;

  equal(await bf.reserve("f", 1e-9, 2, { EXPANSION: 4 }), "OK");
  await rejects(bf.reserve("f", 0.01, 10), /ERR item exists/);
  equal([await bf.add("f", "a"), await bf.add("f", "a")], [true, false]);
  equal(await bf.mAdd("f", ["a", "b", "c"]), [false, true, true]);
  equal([await bf.exists("f", "a"), await bf.exists("f", "z")], [true, false]);
  equal(await bf.mExists("f", ["b", "z"]), [true, false]);
  equal([await bf.card("f"), await bf.card("missing")], [3, 0]);

  const fixed = { CAPACITY: 2, ERROR: 1e-9, NONSCALING: true };
  equal(await bf.insert("fixed", ["a", "b"], fixed), [true, true]);
  await rejects(bf.add("fixed", "c"), /ERR non scaling filter is full/);
  await rejects(bf.insert("missing", ["a"], { NOCREATE: true }), /ERR not found/);

  const { Size: size, ...info } = await bf.info("f");
  ok(size > 0);
  equal(info, {
    Capacity: 10,
    "Number of filters": 2,
    "Number of items inserted": 3,
    "Expansion rate": 4,
  });

  const binary = client.withTypeMapping({ [RESP_TYPES.BLOB_STRING]: Buffer }).bf;
  let step = await binary.scanDump("f", 0);
  while (step.iterator !== 0) {
    await bf.loadChunk("copy", step.iterator, step.chunk);
    step = await binary.scanDump("f", step.iterator);
  }
  equal(await bf.mExists("copy", ["a", "c", "z"]), [true, true, false]);
  await client.close();
}

check(2).then(() => check(3));
