package cacheguard.spring;

import java.util.Collection;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.springframework.cache.Cache;
import org.springframework.cache.CacheManager;

/** Holds the guarded caches, and leaves every other name to the application's own manager. */
public final class CacheguardCacheManager implements CacheManager {
  private final Map<String, CacheguardCache> caches;
  private final @Nullable CacheManager others;

  CacheguardCacheManager(Map<String, CacheguardCache> caches, @Nullable CacheManager others) {
    this.caches = Map.copyOf(caches);
    this.others = others;
  }

  /** A cache that is listed under {@code cacheguard.caches}. */
  public CacheguardCache guarded(String name) {
    CacheguardCache cache = caches.get(name);
    if (cache == null) {
      throw new IllegalArgumentException(name + " is not listed under cacheguard.caches");
    }
    return cache;
  }

  @Override
  public @Nullable Cache getCache(String name) {
    Cache cache = caches.get(name);
    return cache != null || others == null ? cache : others.getCache(name);
  }

  @Override
  public Collection<String> getCacheNames() {
    Set<String> names = new LinkedHashSet<>(caches.keySet());
    if (others != null) {
      names.addAll(others.getCacheNames());
    }
    return names;
  }
}
