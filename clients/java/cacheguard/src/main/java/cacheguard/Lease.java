package cacheguard;

import cacheguard.Reader.Outcome;
import cacheguard.Transport.Command;
import cacheguard.Transport.Reply;
import java.lang.System.Logger.Level;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * The right to load a row and cache it. Other readers wait, so end it on every path, with {@link
 * #fill}, {@link #fail} or {@link #release}. Only the first of those is reported.
 */
public final class Lease<V> implements Lookup<V> {
  private static final System.Logger LOG = System.getLogger("cacheguard");

  private final Transport redis;
  private final Codec<V> codec;
  private final List<Outcome> misses;
  private boolean ended;

  Lease(Transport redis, Codec<V> codec, List<Outcome> misses) {
    this.redis = redis;
    this.codec = codec;
    this.misses = misses;
  }

  /** Caches the row, or with null that there is none. The query must have begun after the lease. */
  public void fill(@Nullable V row) {
    fillEach(item -> row);
  }

  /** Reports a failed load. Gives the row that is still cached, if the load was a refresh. */
  public Optional<V> fail() {
    return failEach().values().stream().findFirst();
  }

  /** Lets the next reader load, with nothing cached and nothing counted as a failure. */
  public void release() {
    end(miss -> miss.at().guard("GUARD.FAIL", miss.payload(), Address.bytes("RELEASE")));
  }

  List<Address> addresses() {
    return misses.stream().map(Outcome::at).toList();
  }

  void fillEach(Function<String, @Nullable V> rowOfItem) {
    try {
      end(
          miss -> {
            V row = rowOfItem.apply(miss.at().item());
            return row == null
                ? miss.at().guard("GUARD.NULL", miss.payload())
                : miss.at().guard("GUARD.SET", miss.payload(), codec.encode(row));
          });
    } finally {
      abandon(); // If the codec threw.
    }
  }

  /** The rows that are still cached, by item. */
  Map<String, V> failEach() {
    abandon();
    Map<String, V> rows = new HashMap<>();
    for (Outcome cached : Reader.peek(redis, addresses(), null)) {
      if (cached.answer() == Answer.HIT) {
        rows.put(cached.at().item(), codec.decode(cached.payload()));
      }
    }
    return rows;
  }

  void abandon() {
    end(miss -> miss.at().guard("GUARD.FAIL", miss.payload()));
  }

  // A report that is lost costs one lease period, so it must not fail the read.
  private void end(Function<Outcome, Command> report) {
    if (ended) {
      return;
    }
    List<Command> commands = new ArrayList<>(misses.size());
    misses.forEach(miss -> commands.add(report.apply(miss)));
    ended = true;
    for (Reply reply : redis.send(commands)) {
      if (reply.failure() != null) {
        LOG.log(Level.WARNING, "A load could not be reported: {0}", reply.failure().getMessage());
        return;
      }
    }
  }
}
