package cacheguard.spring;

import java.time.Duration;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;

/**
 * The caches that go through the guard. A mistyped property stops the application from starting.
 *
 * @param caches Guarded caches, by the name that the annotations use.
 */
@ConfigurationProperties(prefix = "cacheguard", ignoreUnknownFields = false)
public record CacheguardProperties(@DefaultValue Map<String, Table> caches) {
  /**
   * One cache.
   *
   * @param table Name of the filter, as given to pbf. By default the cache's name.
   * @param shards Number of shards, as given to pbf, or 0 for one filter.
   * @param key Cache key, as given to pbf follow.
   * @param lower Whether to lower-case each id.
   * @param timeout How long a call waits for another loader, or for a slot to move.
   * @param codec Name of a Codec bean. By default rows are stored as RedisCacheManager would.
   */
  public record Table(
      @Nullable String table,
      int shards,
      @DefaultValue("{filter}:{item}") String key,
      boolean lower,
      @DefaultValue("1s") Duration timeout,
      @Nullable String codec) {}
}
