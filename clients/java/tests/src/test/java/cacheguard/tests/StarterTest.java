package cacheguard.tests;

import static cacheguard.tests.Shop.MEANWHILE;
import static cacheguard.tests.Shop.QUERIES;
import static java.util.stream.Collectors.toMap;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.springframework.transaction.support.TransactionSynchronizationManager.bindResource;
import static org.springframework.transaction.support.TransactionSynchronizationManager.registerSynchronization;
import static org.springframework.transaction.support.TransactionSynchronizationManager.unbindResource;

import cacheguard.TryLaterException;
import cacheguard.spring.CacheguardCache;
import cacheguard.spring.CacheguardCacheManager;
import io.micrometer.core.instrument.MeterRegistry;
import jakarta.persistence.EntityManager;
import jakarta.persistence.EntityManagerFactory;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiConsumer;
import java.util.function.LongFunction;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.springframework.boot.SpringApplication;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.orm.jpa.EntityManagerHolder;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionTemplate;

/**
 * The annotations, as the manual's ACL user. Users 1 and 2 exist, 3 is in the filter but has no
 * row, and no lease lapses.
 */
class StarterTest {
  private static Server redis;
  private static ConfigurableApplicationContext app;
  private static Shop.Users users;
  private static CacheguardCache cache;
  private static TransactionTemplate transaction;

  @BeforeAll
  static void start(@TempDir Path folder) throws IOException {
    redis = new Server(folder);
    List<String> manual = Files.readAllLines(Path.of("../../../docs/operating.md"));
    redis.run(manual.stream().filter(line -> line.startsWith("ACL SETUSER app")).findAny().get());
    redis.run("ACL SETUSER app (~plain::* +get +set)");
    app = run("--cacheguard.caches.users.timeout=60s");
    users = app.getBean(Shop.Users.class);
    cache = app.getBean(CacheguardCacheManager.class).guarded("users");
    transaction = app.getBean(TransactionTemplate.class);
    transaction.setIsolationLevel(TransactionDefinition.ISOLATION_REPEATABLE_READ);
  }

  private static ConfigurableApplicationContext run(String property) {
    String url = "redis://app:password@" + Server.HOST + ":" + redis.port;
    return SpringApplication.run(Shop.class, property, "--spring.data.redis.url=" + url);
  }

  @AfterAll
  static void stop() {
    redis.close();
    app.close();
  }

  @BeforeEach
  void reset() {
    app.getBean(JdbcTemplate.class)
        .execute("DELETE FROM users; INSERT INTO users (id, name) VALUES (1, 'Ada'), (2, 'Bob')");
    redis.run("FLUSHALL");
    redis.run("PBF.INSERT users ERROR 1e-9 CAPACITY 100 ITEMS 1 2 3");
    redis.run("GUARD.CONFIG users lease-ms 600000 recheck-rate 0");
    redis.run("PBF.ENFORCE users FORCE");
    QUERIES.set(0);
  }

  @AfterEach
  void everyLeaseHasEnded() {
    assertThat(MEANWHILE.getAndSet(null)).isNull();
    assertThat(redis.stat("loads_in_flight")).isZero();
  }

  static Stream<LongFunction<Optional<String>>> reads() {
    return Stream.of(
        id -> users.find(id), id -> users.findSync(id), id -> users.findInTransaction(id));
  }

  static Stream<BiConsumer<Long, String>> writes() {
    return Stream.of((id, name) -> users.put(id, name), (id, name) -> users.evict(id, name));
  }

  @ParameterizedTest
  @MethodSource("reads")
  void rowsAndNullsAreLoadedOnceAndInventedIdsNever(LongFunction<Optional<String>> read) {
    for (int i = 0; i < 3; i++) {
      assertThat(read.apply(1)).contains("Ada");
      assertThat(read.apply(3)).isEmpty();
      assertThat(read.apply(999)).isEmpty();
    }
    assertThat(QUERIES).hasValue(2);
  }

  @ParameterizedTest
  @MethodSource("reads")
  void aLoadThatAWriteOvertookIsNotCached(LongFunction<Optional<String>> read) {
    MEANWHILE.set(() -> elsewhere(() -> users.put(1, "Eve")).join());
    assertThat(read.apply(1)).contains("Ada");
    assertThat(read.apply(1)).contains("Eve");
  }

  @ParameterizedTest
  @MethodSource("reads")
  void aStampedeIsOneQuery(LongFunction<Optional<String>> read) {
    List<CompletableFuture<Optional<String>>> others = new ArrayList<>();
    MEANWHILE.set(
        () -> {
          Stream.generate(() -> elsewhere(() -> read.apply(1))).limit(8).forEach(others::add);
          Server.waitUntil(() -> redis.stat("busy") >= 8);
        });
    assertThat(read.apply(1)).contains("Ada");
    assertThat(others).allSatisfy(other -> assertThat(other.join()).contains("Ada"));
    assertThat(QUERIES).hasValue(1);
  }

  @ParameterizedTest
  @MethodSource("reads")
  void aMethodThatThrowsEndsItsLease(LongFunction<Optional<String>> read) {
    MEANWHILE.set(() -> Integer.valueOf("the database is down"));
    assertThatThrownBy(() -> read.apply(1)).isInstanceOf(NumberFormatException.class);
    assertThat(redis.stat("failed_loads")).isOne();
    assertThat(read.apply(1)).contains("Ada");
  }

  @ParameterizedTest
  @MethodSource("reads")
  void aMethodDoesNotWaitForItsOwnCaller(LongFunction<Optional<String>> read) {
    MEANWHILE.set(() -> assertThat(read.apply(1)).contains("Ada"));
    assertThat(read.apply(1)).contains("Ada");
    assertThat(redis.stat("busy")).isZero();
    assertThat(redis.run("TYPE users:1")).isEqualTo("string");
  }

  @ParameterizedTest
  @MethodSource("reads")
  void anErrorHandlerCannotPassAShedReadToTheDatabase(LongFunction<Optional<String>> read) {
    redis.run("GUARD.CONFIG users max-loads 1");
    MEANWHILE.set(
        () -> assertThatThrownBy(() -> read.apply(2)).isInstanceOf(TryLaterException.class));
    assertThat(read.apply(1)).contains("Ada");
    assertThat(QUERIES).hasValue(1);
  }

  @ParameterizedTest
  @MethodSource("reads")
  void aFallbackAfterAFailureOfRedisWritesNothing(LongFunction<Optional<String>> read) {
    redis.run("RPUSH users:999 wrong-type");
    assertThat(read.apply(999)).isEmpty();
    assertThat(QUERIES).hasValue(1);
    assertThat(redis.run("PBF.EXISTS users 999")).isEqualTo("0");
  }

  @ParameterizedTest
  @MethodSource("reads")
  void anOldSnapshotIsNotCached(LongFunction<Optional<String>> read) {
    double before = count("cacheguard.uncached.loads");
    transaction.executeWithoutResult(
        status -> {
          assertThat(read.apply(2)).contains("Bob");
          elsewhere(() -> users.put(1, "Eve")).join();
          assertThat(read.apply(1)).contains("Ada");
          assertThat(read.apply(999)).isEmpty();
        });
    assertThat(QUERIES).hasValue(2);
    assertThat(read.apply(1)).contains("Eve");
    assertThat(count("cacheguard.uncached.loads")).isEqualTo(before + 2);
    assertThat(redis.stat("failed_loads")).isZero();
  }

  @Test
  void anEntityThatTheRequestLoadedEarlierIsNotCached() {
    EntityManagerFactory factory = app.getBean(EntityManagerFactory.class);
    try (EntityManager inView = factory.createEntityManager()) {
      bindResource(factory, new EntityManagerHolder(inView));
      assertThat(users.findEntity(1) + users.findEntity(2)).isEqualTo("AdaBob");
      assertThat(redis.run("TYPE users:2")).isEqualTo("string");

      inView.find(Shop.User.class, 1L);
      elsewhere(() -> users.put(1, "Eve")).join();
      assertThat(users.findEntity(1)).isEqualTo("Ada");
    } finally {
      unbindResource(factory);
    }
    assertThat(users.findEntity(1)).isEqualTo("Eve");
  }

  @Test
  void aVetoedResultIsNoFailureAndHoldsNobodyUp() {
    assertThat(users.findUnlessNull(3)).isNull();
    assertThat(users.findUnlessNull(3)).isNull();
    assertThat(QUERIES).hasValue(2);
    assertThat(redis.stat("failed_loads") + redis.stat("busy")).isZero();
  }

  @ParameterizedTest
  @MethodSource("writes")
  void anInsertIsAnnouncedBeforeItsCommitAndAddedAfter(BiConsumer<Long, String> write) {
    MEANWHILE.set(
        () ->
            registerSynchronization(
                new TransactionSynchronization() {
                  @Override
                  public void beforeCommit(boolean readOnly) {
                    assertThat(elsewhere(() -> users.find(7)).join()).isEmpty();
                  }

                  @Override
                  public void afterCommit() {
                    assertThat(elsewhere(() -> users.find(7)).join()).contains("Cy");
                  }
                }));
    write.accept(7L, "Cy");
    assertThat(QUERIES).hasValue(2);
    assertThat(redis.stat("blocked")).isZero();
  }

  @ParameterizedTest
  @MethodSource("writes")
  void aTransactionReadsItsOwnWriteAndNobodyElseDoes(BiConsumer<Long, String> write) {
    for (boolean commits : List.of(false, true)) {
      transaction.executeWithoutResult(
          status -> {
            write.accept(1L, "Eve");
            assertThat(elsewhere(() -> users.find(1)).join()).contains("Ada");
            assertThat(users.find(1)).contains("Eve");
            assertThat(cache.getMany(List.of(1), ids -> Map.of(1, "Eve"))).containsValue("Eve");
            if (!commits) {
              status.setRollbackOnly();
            }
          });
      assertThat(users.find(1)).contains(commits ? "Eve" : "Ada");
    }
  }

  @Test
  void aPutThatArrivesLateDoesNotBringBackItsRow() {
    users.put(1, "Eve");
    cache.put(1, "Ada");
    assertThat(users.find(1)).contains("Eve");
  }

  @Test
  void anEvictionBeforeTheMethodIsRepeatedAfterIt() {
    MEANWHILE.set(() -> elsewhere(() -> users.find(1)).join());
    users.evictFirst(1, "Eve");
    assertThat(users.find(1)).contains("Eve");
  }

  @Test
  void aFailedInvalidationReachesTheCallerAndStopsNoOther() {
    assertThat(users.find(2)).contains("Bob");
    assertThatThrownBy(
            () ->
                transaction.executeWithoutResult(
                    status -> {
                      users.put(1, "Eve");
                      users.put(2, "Cy");
                      redis.run("RPUSH users:1 wrong-type");
                    }))
        .hasMessageContaining("WRONGTYPE");
    assertThat(users.find(2)).contains("Cy");
  }

  @Test
  void clearingDropsValuesNullsAndLoadsButNoFilter() {
    redis.run("PBF.RESERVE users:of-a-tenant 0.01 100");
    users.find(1);
    users.find(3);
    MEANWHILE.set(() -> elsewhere(() -> renameAll("Eve")).join());
    assertThat(users.find(2)).contains("Bob");
    assertThat(redis.run("KEYS *").split(" ", -1)).containsOnly("users", "users:of-a-tenant");
  }

  @Test
  void aPageIsOneQuery() {
    users.find(1);
    List<List<Long>> queries = new ArrayList<>();
    Map<Long, String> page =
        cache.getMany(
            List.of(999L, 2L, 3L, 1L),
            ids -> {
              queries.add(ids);
              return ids.stream().filter(id -> id == 2).collect(toMap(id -> id, id -> "Bob"));
            });
    assertThat(page).containsExactly(Map.entry(2L, "Bob"), Map.entry(1L, "Ada"));
    assertThat(queries).containsExactly(List.of(2L, 3L));
    assertThat(users.find(2)).contains("Bob");
    assertThat(QUERIES).hasValue(1);
  }

  @Test
  void aPlainGetHoldsNoLease() {
    assertThat(cache.get(1)).isNull();
    assertThat(cache.get(1, () -> "Ada")).isEqualTo("Ada");
    assertThat(cache.get(1, String.class)).isEqualTo("Ada");
  }

  @Test
  void aCacheThatIsNotListedStaysAsItWas() {
    assertThat(users.findUnguarded(1)).contains("Ada");
    Server.waitUntil(() -> redis.run("EXISTS plain::1").equals("1"));
  }

  @Test
  void answersAreCounted() {
    double before = count("cacheguard.answers", "answer", "blocked");
    users.find(999);
    assertThat(count("cacheguard.answers", "answer", "blocked")).isEqualTo(before + 1);
  }

  @Test
  void aKeyThatTheFilterCannotHoldAndAMistypedPropertyAreRefused() {
    assertThatThrownBy(() -> cache.evict(LocalDate.EPOCH)).hasMessageContaining("not java.time");
    assertThatThrownBy(() -> run("--cacheguard.caches.users.shard=64").close())
        .hasStackTraceContaining("cacheguard.caches.users.shard");
  }

  private static String renameAll(String name) {
    users.renameAll(name);
    return name;
  }

  private static double count(String meter, String... tags) {
    var search = app.getBean(MeterRegistry.class).get(meter).tag("cache", "users").tags(tags);
    return search.functionCounter().count();
  }

  private static <T> CompletableFuture<T> elsewhere(Supplier<T> work) {
    return CompletableFuture.supplyAsync(work, task -> new Thread(task).start());
  }
}
