package cacheguard.tests;

import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.binder.MeterBinder;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import jakarta.persistence.Entity;
import jakarta.persistence.EntityManager;
import jakarta.persistence.Id;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import org.springframework.beans.factory.annotation.Qualifier;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.cache.Cache;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.CachePut;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.annotation.CachingConfigurer;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.cache.interceptor.CacheErrorHandler;
import org.springframework.cache.interceptor.SimpleCacheErrorHandler;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.transaction.annotation.Transactional;

/** The application under test. */
@Configuration(proxyBeanMethods = false)
@EnableAutoConfiguration
@EnableCaching
@Import(Shop.Users.class)
class Shop {
  static final AtomicInteger QUERIES = new AtomicInteger();

  /** Runs once, inside the next annotated method. */
  static final AtomicReference<Runnable> MEANWHILE = new AtomicReference<>();

  @Bean
  MeterRegistry registry(@Qualifier("cacheguardMetrics") MeterBinder binder) {
    MeterRegistry registry = new SimpleMeterRegistry();
    binder.bindTo(registry);
    return registry;
  }

  /** As many applications have, to fall back on the database. */
  @Bean
  static CachingConfigurer lenient() {
    return new CachingConfigurer() {
      @Override
      public CacheErrorHandler errorHandler() {
        return new SimpleCacheErrorHandler() {
          @Override
          public void handleCacheGetError(RuntimeException failure, Cache cache, Object key) {}
        };
      }
    };
  }

  @Entity(name = "users")
  static class User {
    @Id long id;
    String name;
  }

  static class Users {
    private final JdbcTemplate jdbc;
    private final EntityManager entities;

    Users(JdbcTemplate jdbc, EntityManager entities) {
      this.jdbc = jdbc;
      this.entities = entities;
    }

    @Cacheable("users")
    public Optional<String> find(long id) {
      return query(id);
    }

    @Cacheable(cacheNames = "users", sync = true)
    public Optional<String> findSync(long id) {
      return query(id);
    }

    @Cacheable("users")
    @Transactional(readOnly = true)
    public Optional<String> findInTransaction(long id) {
      return query(id);
    }

    @Cacheable(cacheNames = "users", unless = "#result == null")
    public String findUnlessNull(long id) {
      return query(id).orElse(null);
    }

    @Cacheable("users")
    public String findEntity(long id) {
      return entities.find(User.class, id).name;
    }

    @Cacheable("plain")
    public Optional<String> findUnguarded(long id) {
      return query(id);
    }

    @CachePut(cacheNames = "users", key = "#id")
    @Transactional
    public String put(long id, String name) {
      return save(id, name);
    }

    @CacheEvict(cacheNames = "users", key = "#id")
    @Transactional
    public void evict(long id, String name) {
      save(id, name);
    }

    @CacheEvict(cacheNames = "users", key = "#id", beforeInvocation = true)
    public void evictFirst(long id, String name) {
      pause();
      save(id, name);
    }

    @CacheEvict(cacheNames = "users", allEntries = true)
    @Transactional
    public void renameAll(String name) {
      jdbc.update("UPDATE users SET name = ?", name);
    }

    private String save(long id, String name) {
      jdbc.update("MERGE INTO users (id, name) KEY (id) VALUES (?, ?)", id, name);
      pause();
      return name;
    }

    private Optional<String> query(long id) {
      QUERIES.incrementAndGet();
      var rows = jdbc.queryForList("SELECT name FROM users WHERE id = ?", String.class, id);
      pause();
      return rows.stream().findFirst();
    }

    private static void pause() {
      Optional.ofNullable(MEANWHILE.getAndSet(null)).ifPresent(Runnable::run);
    }
  }
}
