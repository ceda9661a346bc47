package cacheguard;

import static java.util.stream.Collectors.joining;

import java.math.BigInteger;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.UUID;
import java.util.zip.CRC32;

/** Spells a table's items, filters and cache keys as pbf does. */
final class Keys {
  private final String table;
  private final int shards;
  private final boolean lower;

  /** The template's text before, between and after its {@code {item}}s. */
  private final List<String> pieces;

  /** The same with the filter filled in, where there is only one. */
  private final List<String> unsharded;

  Keys(String table, int shards, String template, boolean lower) {
    if (table.isEmpty()) {
      throw new IllegalArgumentException("the table's name is empty");
    }
    if (shards < 0 || shards > 65_535) {
      throw new IllegalArgumentException("shards must be from 0 to 65535, not " + shards);
    }
    if (!template.contains("{item}")) {
      throw new IllegalArgumentException("the key " + template + " must contain {item}");
    }
    this.table = table;
    this.shards = shards;
    this.lower = lower;
    this.pieces = Arrays.asList(template.split("\\{item}", -1));
    this.unsharded = piecesWith(table);
  }

  static int shardOf(String item, int shards) {
    CRC32 crc = new CRC32();
    crc.update(Address.bytes(item));
    return (int) (crc.getValue() % shards);
  }

  String item(Object id) {
    return lower ? spell(id).toLowerCase(Locale.ROOT) : spell(id);
  }

  Address address(Object id) {
    String item = item(id);
    if (shards == 0) {
      return new Address(table, item, String.join(item, unsharded));
    }
    String filter = "{" + table + ":" + shardOf(item, shards) + "}";
    return new Address(filter, item, String.join(item, piecesWith(filter)));
  }

  /** A SCAN pattern for the cache keys. */
  String pattern() {
    if (pieces.get(0).isEmpty()) {
      throw new IllegalStateException(
          "the keys of " + table + " have no fixed prefix, so clearing would delete other keys");
    }
    String filter = shards == 0 ? escape(table) : "{" + escape(table) + ":[0-9]*}";
    return pieces.stream()
        .map(text -> escape(text).replace("{filter}", filter))
        .collect(joining("*"));
  }

  private List<String> piecesWith(String filter) {
    return pieces.stream().map(piece -> piece.replace("{filter}", filter)).toList();
  }

  private static String escape(String text) {
    return text.replaceAll("[\\\\*?\\[\\]]", "\\\\$0");
  }

  // Another type's toString() would not match the filter, and every row would be blocked.
  private static String spell(Object id) {
    if (id instanceof CharSequence
        || id instanceof Long
        || id instanceof Integer
        || id instanceof UUID
        || id instanceof Short
        || id instanceof Byte
        || id instanceof BigInteger) {
      return id.toString();
    }
    if (id instanceof List<?> columns && !columns.isEmpty()) {
      return columns.stream().map(Keys::spell).collect(joining(":"));
    }
    throw new IllegalArgumentException(
        "an id must be text, an integer, a UUID or a list of these, not "
            + (id == null ? null : id.getClass().getName()));
  }
}
