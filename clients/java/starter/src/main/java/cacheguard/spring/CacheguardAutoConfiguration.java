package cacheguard.spring;

import cacheguard.Codec;
import cacheguard.GuardedCache;
import cacheguard.Transport;
import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.binder.MeterBinder;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.atomic.LongAdder;
import java.util.stream.Stream;
import org.springframework.aop.Advisor;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.annotation.Qualifier;
import org.springframework.beans.factory.config.BeanDefinition;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.cache.CacheManager;
import org.springframework.cache.interceptor.BeanFactoryCacheOperationSourceAdvisor;
import org.springframework.cache.interceptor.CacheInterceptor;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Primary;
import org.springframework.context.annotation.Role;
import org.springframework.core.env.Environment;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.data.redis.util.ByteUtils;

/** Guards the caches that are listed under {@code cacheguard.caches}. */
@AutoConfiguration(
    afterName = {
      // Spring Boot 4's, then 3's.
      "org.springframework.boot.cache.autoconfigure.CacheAutoConfiguration",
      "org.springframework.boot.transaction.autoconfigure.TransactionAutoConfiguration",
      "org.springframework.boot.autoconfigure.cache.CacheAutoConfiguration",
      "org.springframework.boot.autoconfigure.transaction.TransactionAutoConfiguration"
    })
@EnableConfigurationProperties(CacheguardProperties.class)
public final class CacheguardAutoConfiguration {
  private CacheguardAutoConfiguration() {}

  @Bean
  static Advisors cacheguardAdvisors(Environment environment) {
    return new Advisors(
        Binder.get(environment)
            .bindOrCreate("cacheguard", CacheguardProperties.class)
            .caches()
            .keySet());
  }

  @Bean
  @Role(BeanDefinition.ROLE_INFRASTRUCTURE)
  @ConditionalOnBean(BeanFactoryCacheOperationSourceAdvisor.class)
  static Advisor cacheguardWriteAdvisor(Advisors advisors, CacheInterceptor caching) {
    return advisors.forWrites(caching);
  }

  @Bean
  @ConditionalOnMissingBean(name = "cacheguardTransport")
  static Transport cacheguardTransport(RedisConnectionFactory factory) {
    if (factory instanceof LettuceConnectionFactory lettuce) {
      return new FactoryTransport(lettuce);
    }
    throw new IllegalStateException(
        "cacheguard cannot use a "
            + factory.getClass().getSimpleName()
            + ". Define a bean named cacheguardTransport: a JedisTransport or a LettuceTransport");
  }

  @Bean
  @Primary
  static CacheguardCacheManager cacheguardCacheManager(
      CacheguardProperties properties,
      @Qualifier("cacheguardTransport") Transport redis,
      @Qualifier("cacheguardReplica") ObjectProvider<Transport> replica,
      ApplicationContext context) {
    Map<String, CacheguardCache> caches = new HashMap<>();
    properties
        .caches()
        .forEach(
            (name, options) -> {
              String table = Objects.requireNonNullElse(options.table(), name);
              var builder =
                  GuardedCache.builder(redis, table, codec(options, context))
                      .shards(options.shards())
                      .key(options.key())
                      .lower(options.lower())
                      .timeout(options.timeout())
                      .replica(replica.getIfAvailable());
              caches.put(name, new CacheguardCache(name, builder));
            });
    List<String> others =
        Stream.of(context.getBeanNamesForType(CacheManager.class))
            .filter(name -> !name.equals("cacheguardCacheManager"))
            .toList();
    return new CacheguardCacheManager(
        caches, others.size() == 1 ? context.getBean(others.get(0), CacheManager.class) : null);
  }

  @SuppressWarnings("unchecked")
  private static Codec<Object> codec(
      CacheguardProperties.Table options, ApplicationContext context) {
    if (options.codec() != null) {
      return context.getBean(options.codec(), Codec.class);
    }
    var values =
        context
            .getBeanProvider(RedisCacheConfiguration.class)
            .getIfAvailable(
                () -> RedisCacheConfiguration.defaultCacheConfig(context.getClassLoader()))
            .getValueSerializationPair();
    return Codec.of(
        row -> ByteUtils.getBytes(values.write(row)),
        bytes -> Objects.requireNonNull(values.read(ByteBuffer.wrap(bytes))));
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(MeterBinder.class)
  static class Metrics {
    @Bean
    MeterBinder cacheguardMetrics(CacheguardProperties properties, CacheguardCacheManager manager) {
      return registry -> {
        for (String name : properties.caches().keySet()) {
          CacheguardCache cache = manager.guarded(name);
          cache.answers.forEach(
              (answer, count) ->
                  FunctionCounter.builder("cacheguard.answers", count, LongAdder::sum)
                      .description("What the guard said of each id")
                      .tags("cache", name, "answer", answer.name().toLowerCase(Locale.ROOT))
                      .register(registry));
          FunctionCounter.builder("cacheguard.uncached.loads", cache.uncachedLoads, LongAdder::sum)
              .description("Misses whose rows might have been old, as in an open transaction")
              .tags("cache", name)
              .register(registry);
        }
      };
    }
  }
}
