package cacheguard;

import static java.nio.charset.StandardCharsets.UTF_8;

import cacheguard.Transport.Command;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** Where one row is in Redis. */
record Address(String filter, String item, String key) {
  /** {@code name filter item key more...} */
  Command guard(String name, byte[]... more) {
    List<byte[]> arguments = new ArrayList<>(3 + more.length);
    Collections.addAll(arguments, bytes(filter), bytes(item), bytes(key));
    Collections.addAll(arguments, more);
    return new Command(name, arguments);
  }

  /** {@code name filter item} */
  Command onFilter(String name) {
    return new Command(name, List.of(bytes(filter), bytes(item)));
  }

  /** {@code name key} */
  Command onKey(String name) {
    return new Command(name, List.of(bytes(key)));
  }

  static byte[] bytes(String text) {
    return text.getBytes(UTF_8);
  }
}
