package cacheguard;

import java.util.Optional;

/** The first half of a read: either the answer, or a {@link Lease} on loading it. */
public sealed interface Lookup<V> permits Lookup.Known, Lease {
  /** The row, or that there is none. */
  record Known<V>(Optional<V> row) implements Lookup<V> {}
}
