package cacheguard;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.UncheckedIOException;

/** Turns a row into bytes and back. An empty value is a row. */
public interface Codec<V> {
  byte[] encode(V row);

  V decode(byte[] bytes);

  static Codec<byte[]> bytes() {
    return of(row -> row, bytes -> bytes);
  }

  static Codec<String> text() {
    return of(row -> row.getBytes(UTF_8), bytes -> new String(bytes, UTF_8));
  }

  /** With Jackson: {@code of(json::writeValueAsBytes, b -> json.readValue(b, User.class))}. */
  static <V> Codec<V> of(
      Task<V, byte[], IOException> encoder, Task<byte[], V, IOException> decoder) {
    return new Codec<>() {
      @Override
      public byte[] encode(V row) {
        return run(encoder, row);
      }

      @Override
      public V decode(byte[] bytes) {
        return run(decoder, bytes);
      }
    };
  }

  private static <T, R> R run(Task<T, R, IOException> task, T input) {
    try {
      return task.apply(input);
    } catch (IOException failure) {
      throw new UncheckedIOException(failure);
    }
  }
}
