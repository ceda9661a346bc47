/** How a row becomes the bytes of a cached value. */
export interface Codec<Row> {
  encode(row: Row): string | Buffer;
  decode(value: Buffer): Row;
}

export const json: Codec<unknown> = {
  // Buffer.from throws for the undefined that a function or a symbol gives.
  encode: (row) => Buffer.from(JSON.stringify(row)),
  decode: (value) => JSON.parse(value.toString()),
};

export const text: Codec<string> = { encode: (row) => row, decode: (value) => value.toString() };

export const bytes: Codec<Buffer> = { encode: (row) => row, decode: (value) => value };
