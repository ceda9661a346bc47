package cacheguard.bench;

import cacheguard.spring.CacheguardAutoConfiguration;
import cacheguard.spring.CacheguardCacheManager;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Function;
import java.util.function.LongFunction;
import java.util.stream.Collectors;
import org.redisson.api.RBloomFilter;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.jdbc.core.JdbcTemplate;

/** One way to read users. All have the same annotated class, client, pool and serializer. */
record Stack(LongFunction<User> find, Function<List<Long>, List<User>> page, Users users) {
  static final LongAdder QUERIES = new LongAdder();

  record User(long id, String name, long version) implements Serializable {}

  static Stack cacheguard(List<String> properties) {
    ApplicationContext app = start(properties, "--cacheguard.caches.users.table=users");
    Users users = app.getBean(Users.class);
    var cache = app.getBean(CacheguardCacheManager.class).guarded("users");
    return new Stack(
        users::find, ids -> List.copyOf(cache.getMany(ids, users::queryMany).values()), users);
  }

  /** RedisCacheManager with the filter asked first, and with it asked only on a miss. */
  static List<Stack> usual(List<String> properties, RBloomFilter<Long> filter) {
    String exclusion =
        "--spring.autoconfigure.exclude=" + CacheguardAutoConfiguration.class.getName();
    Users users = start(properties, exclusion).getBean(Users.class);
    return List.of(
        oneByOne(id -> filter.contains(id) ? users.find(id) : null, users),
        oneByOne(id -> users.findIfKnown(id, filter), users));
  }

  static Stack oneByOne(LongFunction<User> find, Users users) {
    return new Stack(find, ids -> ids.stream().map(find::apply).toList(), users);
  }

  private static ApplicationContext start(List<String> properties, String another) {
    List<String> all = new ArrayList<>(properties);
    all.add(another);
    return SpringApplication.run(App.class, all.toArray(String[]::new));
  }

  @Configuration(proxyBeanMethods = false)
  @EnableAutoConfiguration
  @EnableCaching
  @Import(Users.class)
  static class App {}

  static class Users {
    private final JdbcTemplate jdbc;

    Users(JdbcTemplate jdbc) {
      this.jdbc = jdbc;
    }

    @Cacheable("users")
    public User find(long id) {
      return queryMany(List.of(id)).get(id);
    }

    // Caching the null would let a flood fill Redis.
    @Cacheable(cacheNames = "users", key = "#id", unless = "#result == null")
    public User findIfKnown(long id, RBloomFilter<Long> filter) {
      return filter.contains(id) ? find(id) : null;
    }

    @CacheEvict(cacheNames = "users", key = "#id")
    public void update(long id, long version) {
      jdbc.update("UPDATE users SET version = ? WHERE id = ?", version, id);
    }

    public Map<Long, User> queryMany(List<Long> ids) {
      QUERIES.increment();
      String sql =
          "SELECT id, name, version FROM users WHERE id IN (?" + ",?".repeat(ids.size() - 1) + ")";
      List<User> rows =
          jdbc.query(
              sql,
              (row, number) -> new User(row.getLong(1), row.getString(2), row.getLong(3)),
              ids.toArray());
      return rows.stream().collect(Collectors.toMap(User::id, user -> user));
    }
  }
}
