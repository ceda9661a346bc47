package cacheguard;

import cacheguard.Reader.Outcome;
import cacheguard.Transport.Command;
import cacheguard.Transport.Reply;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * One table, read and written through cacheguard. It is immutable and keeps no rows, so threads can
 * share it. Reads throw {@link TryLaterException}, and writes the Redis client's own exceptions.
 *
 * @param <K> text, an integer type, a UUID, or a list of these for a key of several columns
 * @param <V> a row
 */
public final class GuardedCache<K, V> {
  private final Transport redis;
  private final @Nullable Transport replica;
  private final Keys keys;
  private final Codec<V> codec;
  private final long timeoutNanos;
  private final Consumer<Answer> listener;
  private final boolean fills;

  private GuardedCache(Builder<V> options) {
    redis = options.redis;
    replica = options.replica;
    keys = new Keys(options.table, options.shards, options.key, options.lower);
    codec = options.codec;
    timeoutNanos = options.timeout.toNanos();
    listener = options.listener;
    fills = true;
  }

  private GuardedCache(GuardedCache<K, V> other) {
    redis = other.redis;
    replica = other.replica;
    keys = other.keys;
    codec = other.codec;
    timeoutNanos = other.timeoutNanos;
    listener = other.listener;
    fills = false;
  }

  /** {@code table} is the filter's name, as given to pbf. */
  public static <V> Builder<V> builder(Transport redis, String table, Codec<V> codec) {
    return new Builder<>(redis, table, codec);
  }

  /** The shard that an item belongs to, as the module and pbf compute it. */
  public static int shardOf(String item, int shards) {
    return Keys.shardOf(item, shards);
  }

  /** An id as the filter holds it. */
  public String item(K id) {
    return keys.item(id);
  }

  /** An id's cache key. */
  public String key(K id) {
    return keys.address(id).key();
  }

  /**
   * This cache for reads inside an open transaction, whose queries may see an old snapshot or
   * uncommitted rows. It serves hits and refuses invented ids, but caches nothing that it loads.
   */
  public GuardedCache<K, V> withoutFills() {
    return new GuardedCache<>(this);
  }

  /** The row, if it exists. {@code load} queries the SQL primary, outside any open transaction. */
  public <E extends Exception> Optional<V> get(K id, Task<K, Optional<V>, E> load) throws E {
    Lookup<V> lookup = lookUp(id);
    if (!(lookup instanceof Lease<V> lease)) {
      return ((Lookup.Known<V>) lookup).row();
    }
    Map<String, V> rows =
        load(lease, at -> load.apply(id).map(row -> Map.of(item(id), row)).orElse(Map.of()));
    return rows.values().stream().findFirst();
  }

  /** The first half of {@link #get}, for frameworks that run the query themselves. */
  public Lookup<V> lookUp(K id) {
    long start = System.nanoTime();
    List<Address> at = List.of(keys.address(id));
    for (Outcome outcome = ask(at).get(0); ; outcome = askAgain(List.of(outcome), start).get(0)) {
      switch (outcome.answer()) {
        case HIT -> {
          return new Lookup.Known<>(Optional.of(codec.decode(outcome.payload())));
        }
        case NULL, BLOCKED, INVALID -> {
          return new Lookup.Known<>(Optional.empty());
        }
        case MISS -> {
          return lease(List.of(outcome));
        }
        case SHED, FAILED -> throw outcome.tryLater();
        case BUSY -> {}
      }
    }
  }

  /**
   * The rows that exist, in the order of {@code ids}. {@code load} gets all the misses at once, and
   * is called again only for ids that another caller was loading and gave up.
   */
  public <E extends Exception> Map<K, V> getMany(
      Collection<? extends K> ids, Task<List<K>, Map<K, V>, E> load) throws E {
    long start = System.nanoTime();
    Map<Address, K> wanted = new LinkedHashMap<>();
    ids.forEach(id -> wanted.putIfAbsent(keys.address(id), id));
    Map<String, V> rows = new HashMap<>();

    List<Outcome> outcomes = ask(List.copyOf(wanted.keySet()));
    while (true) {
      // First, so that no caller waits or throws while it holds a token.
      List<Outcome> misses = having(Answer.MISS, outcomes);
      if (!misses.isEmpty()) {
        rows.putAll(
            load(lease(misses), at -> byItem(load.apply(at.stream().map(wanted::get).toList()))));
      }
      for (Outcome outcome : outcomes) {
        switch (outcome.answer()) {
          case HIT -> rows.put(outcome.at().item(), codec.decode(outcome.payload()));
          case SHED, FAILED -> throw outcome.tryLater();
          default -> {}
        }
      }
      List<Outcome> busy = having(Answer.BUSY, outcomes);
      if (busy.isEmpty()) {
        break;
      }
      outcomes = askAgain(busy, start);
    }

    Map<K, V> found = new LinkedHashMap<>();
    for (K id : ids) {
      V row = rows.get(item(id));
      if (row != null) {
        found.put(id, row);
      }
    }
    return found;
  }

  /** Call before an insert commits. If it throws, roll back. */
  public void announce(K id) {
    write(List.of(keys.address(id).onFilter("PBF.ADD")));
  }

  /** Call after an insert has committed. It invalidates too. */
  public void add(K id) {
    write(List.of(keys.address(id).guard("GUARD.ADD")));
  }

  /** Commits a transaction: {@code connection::commit}. */
  @FunctionalInterface
  public interface Commit<E extends Exception> {
    void run() throws E;
  }

  /** Call in place of an insert's commit. If {@code commit} was never called, roll back. */
  public <E extends Exception> void insert(K id, Commit<E> commit) throws E {
    announce(id);
    try {
      commit.run();
    } catch (Throwable failure) {
      try {
        add(id); // A commit whose reply was lost has still happened.
      } catch (RuntimeException another) {
        failure.addSuppressed(another);
      }
      throw failure;
    }
    add(id);
  }

  /** Call after an update or a delete has committed. */
  public void invalidate(K id) {
    write(List.of(keys.address(id).onKey("DEL")));
  }

  /** Call after a delete has committed, if the id is never used again. */
  public void retire(K id) {
    invalidate(id);
    write(List.of(keys.address(id).onFilter("PBF.DEL")));
  }

  /** Drops the values and placeholders whose keys fit this cache's, and no filter. It scans. */
  public void clear() {
    // Placeholders first: one that is filled during the scan is a string by the second pass.
    for (String type : List.of("cg-nullph", "string")) {
      redis.scan(
          keys.pattern(),
          type,
          found ->
              write(
                  found.stream()
                      .map(key -> new Command("DEL", List.of(Address.bytes(key))))
                      .toList()));
    }
  }

  private List<Outcome> ask(List<Address> addresses) {
    if (replica == null) {
      return heard(Reader.ask(redis, addresses));
    }
    List<Outcome> peeked = Reader.peekAtReplica(replica, addresses);
    List<Outcome> outcomes = new ArrayList<>(having(Answer.HIT, peeked));
    outcomes.addAll(
        Reader.ask(redis, having(Answer.FAILED, peeked).stream().map(Outcome::at).toList()));
    return heard(outcomes);
  }

  private List<Outcome> askAgain(List<Outcome> busy, long start) {
    if (!pause(busy.stream().mapToLong(Outcome::waitMs).min().orElseThrow(), start)) {
      throw busy.get(0).tryLater();
    }
    long waitedMs = TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - start);
    return heard(Reader.askAgain(redis, busy.stream().map(Outcome::at).toList(), waitedMs));
  }

  private List<Outcome> heard(List<Outcome> outcomes) {
    outcomes.forEach(outcome -> listener.accept(outcome.answer()));
    return outcomes;
  }

  private Lease<V> lease(List<Outcome> misses) {
    Lease<V> lease = new Lease<>(redis, codec, misses);
    if (!fills) {
      lease.release();
    }
    return lease;
  }

  /** Runs the query and ends the lease. The rows are by item. */
  private <E extends Exception> Map<String, V> load(
      Lease<V> lease, Task<List<Address>, Map<String, V>, E> query) throws E {
    List<Address> addresses = lease.addresses();
    Map<String, V> rows;
    try {
      rows = query.apply(addresses);
    } catch (Exception failure) {
      Map<String, V> cached = lease.failEach();
      if (cached.size() == addresses.size() && !(failure instanceof InterruptedException)) {
        return cached;
      }
      throw failure;
    } catch (Error failure) {
      lease.abandon();
      throw failure;
    }
    lease.fillEach(rows::get);
    return rows;
  }

  private Map<String, V> byItem(Map<K, V> rows) {
    Map<String, V> byItem = new HashMap<>();
    rows.forEach((id, row) -> byItem.put(item(id), row));
    return byItem;
  }

  private void write(List<Command> commands) {
    long start = System.nanoTime();
    List<Reply> replies = redis.send(commands);
    for (int i = 0; i < commands.size(); i++) {
      Reply reply = replies.get(i);
      while (reply.isMoving() && pause(Reader.MOVING_SLOT_WAIT_MS, start)) {
        reply = redis.send(List.of(commands.get(i))).get(0);
      }
      if (reply.failure() != null) {
        throw reply.failure();
      }
    }
  }

  /** Waits, unless the timeout has passed or the thread is interrupted. */
  private boolean pause(long waitMs, long start) {
    long leftNanos = timeoutNanos - (System.nanoTime() - start);
    try {
      TimeUnit.NANOSECONDS.sleep(Math.min(TimeUnit.MILLISECONDS.toNanos(waitMs), leftNanos));
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
      return false;
    }
    return leftNanos > 0;
  }

  private static List<Outcome> having(Answer answer, List<Outcome> outcomes) {
    return outcomes.stream().filter(outcome -> outcome.answer() == answer).toList();
  }

  /** The options of a cache. */
  public static final class Builder<V> {
    private final Transport redis;
    private final String table;
    private final Codec<V> codec;
    private int shards;
    private String key = "{filter}:{item}";
    private boolean lower;
    private Duration timeout = Duration.ofSeconds(1);
    private @Nullable Transport replica;
    private Consumer<Answer> listener = answer -> {};

    private Builder(Transport redis, String table, Codec<V> codec) {
      this.redis = redis;
      this.table = table;
      this.codec = codec;
    }

    /** The number of shards, as given to pbf, or 0 for one filter. */
    public Builder<V> shards(int shards) {
      this.shards = shards;
      return this;
    }

    /** The cache key, as given to {@code pbf follow}. By default <code>{filter}:{item}</code>. */
    public Builder<V> key(String template) {
      this.key = template;
      return this;
    }

    /** Lower-cases each id, as {@code :lower} does in pbf. */
    public Builder<V> lower(boolean lower) {
      this.lower = lower;
      return this;
    }

    /** How long a call waits for another loader, or for a slot to move. By default a second. */
    public Builder<V> timeout(Duration timeout) {
      this.timeout = timeout;
      return this;
    }

    /** A client that reads from replicas. It is asked first, so a hit is as old as their lag. */
    public Builder<V> replica(@Nullable Transport replica) {
      this.replica = replica;
      return this;
    }

    /** Hears every answer, on the reader's thread. It must not throw. */
    public Builder<V> listener(Consumer<Answer> listener) {
      this.listener = listener;
      return this;
    }

    public <K> GuardedCache<K, V> build() {
      return new GuardedCache<>(this);
    }
  }
}
