package cacheguard.spring;

import java.lang.reflect.Method;
import java.util.Collection;
import java.util.Objects;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.cache.interceptor.BeanFactoryCacheOperationSourceAdvisor;
import org.springframework.cache.interceptor.CacheInterceptor;
import org.springframework.cache.interceptor.CacheOperation;
import org.springframework.cache.interceptor.CacheOperationSource;
import org.springframework.cache.interceptor.CacheableOperation;
import org.springframework.core.PriorityOrdered;

/**
 * Puts caching on the right side of a method's own {@code @Transactional}. A read goes outside, so
 * that its lease comes before the snapshot. A write goes inside, so that the id is in the filter
 * before the commit.
 */
final class Advisors implements BeanPostProcessor, PriorityOrdered {
  private final Set<String> guarded;

  Advisors(Set<String> guarded) {
    this.guarded = guarded;
  }

  /** Spring's own advisor keeps all but the writes to guarded caches. */
  @Override
  public Object postProcessBeforeInitialization(Object bean, String name) {
    if (bean instanceof BeanFactoryCacheOperationSourceAdvisor advisor
        && advisor.getAdvice() instanceof CacheInterceptor caching) {
      advise(advisor, caching, false);
      advisor.setOrder(Math.min(advisor.getOrder(), LOWEST_PRECEDENCE - 1));
    }
    return bean;
  }

  /** It has the lowest precedence, as transactions do, so it must be registered after them. */
  BeanFactoryCacheOperationSourceAdvisor forWrites(CacheInterceptor caching) {
    var advisor = new BeanFactoryCacheOperationSourceAdvisor();
    advise(advisor, caching, true);
    return advisor;
  }

  @Override
  public int getOrder() {
    return LOWEST_PRECEDENCE;
  }

  private void advise(
      BeanFactoryCacheOperationSourceAdvisor advisor, CacheInterceptor caching, boolean writes) {
    CacheOperationSource all = Objects.requireNonNull(caching.getCacheOperationSource());
    advisor.setAdvice(new CallAdvice(caching));
    advisor.setCacheOperationSource(new Some(all, guarded, writes));
  }

  /** The methods that only write to guarded caches, or all the others. */
  private record Some(CacheOperationSource all, Set<String> guarded, boolean writes)
      implements CacheOperationSource {
    @Override
    public boolean isCandidateClass(Class<?> type) {
      return all.isCandidateClass(type);
    }

    @Override
    public @Nullable Collection<CacheOperation> getCacheOperations(
        Method method, @Nullable Class<?> type) {
      Collection<CacheOperation> operations = all.getCacheOperations(method, type);
      return operations != null && operations.stream().allMatch(this::isGuardedWrite) == writes
          ? operations
          : null;
    }

    private boolean isGuardedWrite(CacheOperation operation) {
      return !(operation instanceof CacheableOperation)
          && !operation.getCacheNames().isEmpty()
          && guarded.containsAll(operation.getCacheNames());
    }
  }
}
