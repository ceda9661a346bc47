package cacheguard.spring;

import cacheguard.Answer;
import cacheguard.GuardedCache;
import cacheguard.Lease;
import cacheguard.Lookup;
import cacheguard.TryLaterException;
import java.util.Collection;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Function;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.cache.Cache;
import org.springframework.cache.support.SimpleValueWrapper;

/**
 * A Spring cache of one table. A row that does not exist is null. Only a load stores a row: a put
 * and an eviction both add the id to the filter and drop what is cached, after the transaction.
 */
public final class CacheguardCache implements Cache {
  private final String name;
  private final GuardedCache<Object, Object> guarded;
  private final GuardedCache<Object, Object> unfilled;
  final Map<Answer, LongAdder> answers = new EnumMap<>(Answer.class);
  final LongAdder uncachedLoads = new LongAdder();

  CacheguardCache(String name, GuardedCache.Builder<Object> builder) {
    Stream.of(Answer.values()).forEach(answer -> answers.put(answer, new LongAdder()));
    this.name = name;
    this.guarded =
        builder.listener(answer -> Objects.requireNonNull(answers.get(answer)).increment()).build();
    this.unfilled = guarded.withoutFills();
  }

  @Override
  public String getName() {
    return name;
  }

  @Override
  public GuardedCache<Object, Object> getNativeCache() {
    return guarded;
  }

  @Override
  public @Nullable ValueWrapper get(Object key) {
    Call annotated = Call.ofAnnotation();
    if (annotated != null) {
      return lookUp(slot(key), annotated, annotated, Snapshots.isFresh());
    }
    try (Call call = Call.begin()) {
      return lookUp(slot(key), call, null, false);
    }
  }

  @Override
  public <T> @Nullable T get(Object key, @Nullable Class<T> type) {
    ValueWrapper cached = get(key);
    Object row = cached == null ? null : cached.get();
    if (row != null && type != null && !type.isInstance(row)) {
      throw new IllegalStateException("The cached " + row.getClass() + " is no " + type.getName());
    }
    return cast(row);
  }

  @Override
  public <T> @Nullable T get(Object key, Callable<T> loader) {
    Slot slot = slot(key);
    Call annotated = Call.ofAnnotation();
    try (Call call = Call.begin()) {
      ValueWrapper cached = lookUp(slot, call, annotated, Snapshots.isFresh());
      if (cached != null) {
        return cast(cached.get());
      }
      T row;
      call.enterMethod();
      try {
        row = loader.call();
      } catch (Exception failure) {
        return cast(
            call.fail().orElseThrow(() -> new ValueRetrievalException(key, loader, failure)));
      }
      call.fill(slot, row);
      return row;
    }
  }

  /** The rows that exist, in one round trip, and with one query for all that are not cached. */
  @SuppressWarnings("unchecked")
  public <K, V> Map<K, V> getMany(Collection<K> ids, Function<List<K>, Map<K, V>> loader) {
    try (Call call = Call.begin()) {
      call.enterMethod();
      List<Slot> slots = ids.stream().map(this::slot).toList();
      if (slots.stream().anyMatch(slot -> isBehind(slot, call))) {
        return loader.apply(List.copyOf(ids));
      }
      slots.forEach(slot -> call.expect(slot, null));
      boolean isFresh = Snapshots.isFresh();
      return ((GuardedCache<K, V>) (isFresh ? guarded : unfilled))
          .getMany(
              ids,
              misses -> {
                noteLoads(call, isFresh, misses.size());
                return loader.apply(misses);
              });
    }
  }

  /**
   * Stores the row only as the end of a {@code @Cacheable} miss. The puts of two writers can reach
   * Redis in the other order than their commits, which would leave the older row cached.
   */
  @Override
  public void put(Object key, @Nullable Object row) {
    Call call = Call.ofAnnotation();
    if (call == null || !call.fill(slot(key), row)) {
      evict(key);
    }
  }

  /** Adds the id too, since a method that saves a row may have inserted it. */
  @Override
  public void evict(Object key) {
    String item = guarded.item(key);
    if (PendingWrites.defer(new Slot(name, item), () -> guarded.add(item))) {
      guarded.announce(item);
    } else {
      guarded.add(item);
    }
  }

  @Override
  public boolean evictIfPresent(Object key) {
    guarded.add(key);
    repeatLater(slot(key), () -> guarded.add(key));
    return false;
  }

  @Override
  public void clear() {
    if (!PendingWrites.defer(new Slot(name, null), guarded::clear)) {
      guarded.clear();
    }
  }

  @Override
  public boolean invalidate() {
    guarded.clear();
    repeatLater(new Slot(name, null), guarded::clear);
    return false;
  }

  /** After {@code beforeInvocation}, a reader can cache the old row again until the commit. */
  private static void repeatLater(Slot slot, Runnable write) {
    Call call = Call.ofAnnotation();
    if (!PendingWrites.defer(slot, write) && call != null) {
      call.atEnd(write);
    }
  }

  /** Gives null if {@code call} is to load the row. */
  private @Nullable ValueWrapper lookUp(
      Slot slot, Call call, @Nullable Call annotated, boolean isFresh) {
    if (isBehind(slot, call)) {
      call.expect(slot, null);
      return null;
    }
    Lookup<Object> lookup;
    try {
      lookup = (isFresh ? guarded : unfilled).lookUp(String.valueOf(slot.item()));
    } catch (RuntimeException failure) {
      call.expect(slot, null);
      if (annotated != null
          && failure instanceof TryLaterException later
          && later.getCause() == null) {
        annotated.refuse(later);
      }
      throw failure;
    }
    if (lookup instanceof Lookup.Known<Object> known) {
      return new SimpleValueWrapper(known.row().orElse(null));
    }
    call.expect(slot, (Lease<Object>) lookup);
    noteLoads(call, isFresh, 1);
    return null;
  }

  private void noteLoads(Call call, boolean isFresh, int count) {
    if (isFresh) {
      call.markFresh();
    } else {
      uncachedLoads.add(count);
    }
  }

  /** Whether this thread is writing or loading the row, and so must ask the database. */
  private static boolean isBehind(Slot slot, Call call) {
    return PendingWrites.cover(slot) || call.isLoading(slot);
  }

  private Slot slot(Object key) {
    return new Slot(name, guarded.item(key));
  }

  @SuppressWarnings({"unchecked", "TypeParameterUnusedInFormals"})
  private static <T> @Nullable T cast(@Nullable Object row) {
    return (T) row;
  }
}
