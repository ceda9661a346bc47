package cacheguard.spring;

import jakarta.persistence.EntityManager;
import java.util.List;
import org.hibernate.Session;
import org.springframework.orm.jpa.EntityManagerHolder;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.util.ClassUtils;

/**
 * Tells whether a query on this thread would see the database's present. One in an open transaction
 * may see an older snapshot, uncommitted rows or MyBatis's local cache. With open-in-view, JPA
 * answers from the entities that the request loaded earlier. Such a result must not be cached.
 */
final class Snapshots {
  private static final boolean HAS_JPA =
      isPresent("jakarta.persistence.EntityManager")
          && isPresent("org.springframework.orm.jpa.EntityManagerHolder");
  private static final boolean HAS_HIBERNATE = isPresent("org.hibernate.Session");

  private Snapshots() {}

  static boolean isFresh() {
    return !TransactionSynchronizationManager.isSynchronizationActive()
        && !TransactionSynchronizationManager.isActualTransactionActive()
        && !(HAS_JPA && Jpa.holdsEntities());
  }

  /**
   * Call after a load that began fresh, so that the request's next one does too. Its entities are
   * then detached, as those of a hit are.
   */
  static void restoreFreshness() {
    if (HAS_JPA) {
      Jpa.forget();
    }
  }

  private static boolean isPresent(String className) {
    return ClassUtils.isPresent(className, Snapshots.class.getClassLoader());
  }

  /** Apart, so that it is loaded only where JPA is. */
  private static final class Jpa {
    static boolean holdsEntities() {
      for (EntityManager manager : open()) {
        if (!HAS_HIBERNATE
            || !(manager.getDelegate() instanceof Session session)
            || session.getStatistics().getEntityCount() > 0) {
          return true;
        }
      }
      return false;
    }

    static void forget() {
      open().forEach(EntityManager::clear);
    }

    private static List<EntityManager> open() {
      var resources = TransactionSynchronizationManager.getResourceMap();
      return resources.isEmpty()
          ? List.of()
          : resources.values().stream()
              .filter(EntityManagerHolder.class::isInstance)
              .map(holder -> ((EntityManagerHolder) holder).getEntityManager())
              .toList();
    }
  }
}
