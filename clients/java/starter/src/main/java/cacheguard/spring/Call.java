package cacheguard.spring;

import cacheguard.Lease;
import cacheguard.TryLaterException;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * One call of an annotated method, or of a cache's own loading methods.
 *
 * <p>Without {@code sync}, Spring asks a cache with get(), runs the method, and then perhaps calls
 * put(), which is also all that a cache sees of {@code @CachePut}. A call carries the lease from
 * the one to the other, so that a put is known for a fill or a write and every lease ends.
 */
final class Call implements AutoCloseable {
  private static final ThreadLocal<@Nullable Call> CURRENT = new ThreadLocal<>();

  /** A read that the method is to answer. Without a lease, its result is not cached. */
  private record Load(Slot slot, @Nullable Lease<Object> lease) {}

  private final @Nullable Call outer = CURRENT.get();
  private final List<Load> loads = new ArrayList<>();
  private final List<Runnable> lastSteps = new ArrayList<>();
  private boolean beganFresh;
  private boolean inMethod;
  private @Nullable TryLaterException refusal;

  private Call() {}

  static Call begin() {
    Call call = new Call();
    CURRENT.set(call);
    return call;
  }

  /** The call for which Spring is using the cache now; none if the application's code is. */
  static @Nullable Call ofAnnotation() {
    Call call = CURRENT.get();
    return call == null || call.inMethod ? null : call;
  }

  /** Whether this thread is loading the item already. It must not wait for itself. */
  boolean isLoading(Slot slot) {
    for (Load load : loads) {
      if (load.slot().equals(slot)) {
        return true;
      }
    }
    return outer != null && outer.isLoading(slot);
  }

  void expect(Slot slot, @Nullable Lease<Object> lease) {
    loads.add(new Load(slot, lease));
  }

  /** Notes that a load of this call began with no older state on the thread. */
  void markFresh() {
    beganFresh = true;
  }

  /** Keeps the method from running, even if a CacheErrorHandler swallows the refusal. */
  void refuse(TryLaterException refusal) {
    this.refusal = refusal;
  }

  void atEnd(Runnable step) {
    lastSteps.add(step);
  }

  /** Call before the application's code runs. */
  void enterMethod() {
    if (refusal != null) {
      throw refusal;
    }
    inMethod = true;
  }

  void leaveMethod() {
    inMethod = false;
  }

  /** Takes the result of a load. Gives false if this call made no such read. */
  boolean fill(Slot slot, @Nullable Object row) {
    for (Load load : loads) {
      if (load.slot().equals(slot)) {
        loads.remove(load);
        if (load.lease() != null) {
          load.lease().fill(row);
        }
        return true;
      }
    }
    return false;
  }

  /** Reports that the method threw. Gives the row that is still cached, if it was a refresh. */
  Optional<Object> fail() {
    Optional<Object> cached = Optional.empty();
    for (Load load : loads) {
      if (load.lease() != null) {
        cached = load.lease().fail();
      }
    }
    return cached;
  }

  @Override
  public void close() {
    CURRENT.set(outer);
    for (Load load : loads) {
      if (load.lease() != null) {
        load.lease().release(); // Spring put nothing, as after `unless`.
      }
    }
    if (beganFresh) {
      Snapshots.restoreFreshness();
    }
    lastSteps.forEach(Runnable::run);
  }
}
