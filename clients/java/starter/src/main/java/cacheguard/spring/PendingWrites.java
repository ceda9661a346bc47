package cacheguard.spring;

import java.util.LinkedHashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** The invalidations that wait for the end of this thread's transaction. */
final class PendingWrites implements TransactionSynchronization {
  private final Map<Slot, Runnable> writes = new LinkedHashMap<>();
  private @Nullable RuntimeException failure;

  private PendingWrites() {}

  /** Whether the transaction has changed this item, so that the cache is behind for it. */
  static boolean cover(Slot slot) {
    PendingWrites pending = current();
    return pending != null
        && (pending.writes.containsKey(slot) || pending.writes.containsKey(slot.wholeCache()));
  }

  /** Keeps a write until the transaction ends. Gives false if there is none to wait for. */
  static boolean defer(Slot slot, Runnable write) {
    if (!isInTransaction()) {
      return false;
    }
    PendingWrites pending = current();
    if (pending == null) {
      pending = new PendingWrites();
      TransactionSynchronizationManager.registerSynchronization(pending);
      TransactionSynchronizationManager.registerSynchronization(pending.new Alarm());
    }
    pending.writes.put(slot, write);
    return true;
  }

  /** First, so that whoever hears of the commit from another callback reads the new row. */
  @Override
  public int getOrder() {
    return HIGHEST_PRECEDENCE;
  }

  @Override
  public void afterCommit() {
    for (Runnable write : writes.values()) {
      try {
        write.run();
      } catch (RuntimeException another) {
        failure = failure == null ? another : failure;
      }
    }
    writes.clear();
  }

  /** A commit that failed may still have happened, and after a rollback this does no harm. */
  @Override
  public void afterCompletion(int status) {
    afterCommit();
    raise(); // Spring logs it.
  }

  private void raise() {
    RuntimeException raised = failure;
    failure = null;
    if (raised != null) {
      throw raised;
    }
  }

  /** Tells the caller of a failed invalidation, once the other callbacks have had their turn. */
  private final class Alarm implements TransactionSynchronization {
    @Override
    public void afterCommit() {
      raise();
    }
  }

  private static boolean isInTransaction() {
    return TransactionSynchronizationManager.isSynchronizationActive()
        && TransactionSynchronizationManager.isActualTransactionActive();
  }

  // Spring suspends the callbacks with their transaction, so an inner one has its own.
  private static @Nullable PendingWrites current() {
    if (isInTransaction()) {
      for (var callback : TransactionSynchronizationManager.getSynchronizations()) {
        if (callback instanceof PendingWrites pending) {
          return pending;
        }
      }
    }
    return null;
  }
}
