package cacheguard.tests;

import static cacheguard.tests.Server.HOST;
import static java.util.stream.Collectors.toMap;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import cacheguard.Codec;
import cacheguard.GuardedCache;
import cacheguard.Transport;
import cacheguard.jedis.JedisTransport;
import cacheguard.lettuce.LettuceTransport;
import io.lettuce.core.cluster.RedisClusterClient;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.SpringApplication;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.JedisCluster;

/** What the shared scenario leaves out on a cluster: clearing, Spring's connection, old clients. */
class ClusterTest {
  private static final List<Server> NODES = new ArrayList<>();

  @BeforeAll
  static void start(@TempDir Path folder) throws IOException {
    String meet = "";
    for (String slots : List.of("0 8191", "8192 16383")) {
      int bus = Server.freePort();
      Server node = new Server(folder, "--cluster-enabled", "yes", "--cluster-port", "" + bus);
      NODES.add(node);
      node.run("CLUSTER ADDSLOTSRANGE " + slots);
      if (!meet.isEmpty()) {
        node.run(meet);
      }
      meet = "CLUSTER MEET " + HOST + " " + node.port + " " + bus;
    }
    NODES.forEach(node -> Server.waitUntil(() -> node.run("CLUSTER INFO").contains("state:ok")));
  }

  @AfterAll
  static void stop() {
    NODES.forEach(Server::close);
  }

  @Test
  @SuppressWarnings("deprecation") // The class that Jedis 6 has too.
  void jedis() {
    try (JedisCluster jedis = new JedisCluster(new HostAndPort(HOST, NODES.get(0).port), 60_000)) {
      fillsAndClears(new JedisTransport(jedis));
    }
  }

  @Test
  void lettuce() {
    try (var client = RedisClusterClient.create("redis://" + HOST + ":" + NODES.get(0).port)) {
      fillsAndClears(new LettuceTransport(client.connect()));
    }
  }

  @Test
  void spring() {
    String nodes = "--spring.data.redis.cluster.nodes=" + HOST + ":" + NODES.get(0).port;
    try (var app = SpringApplication.run(Shop.class, nodes)) {
      fillsAndClears(app.getBean(Transport.class));
    }
  }

  private static void fillsAndClears(Transport redis) {
    NODES.forEach(node -> node.run("FLUSHALL"));
    GuardedCache<Integer, String> odd =
        GuardedCache.builder(redis, "a[b]*", Codec.text()).shards(8).build();
    GuardedCache<Integer, String> other =
        GuardedCache.builder(redis, "ab", Codec.text()).shards(8).build();
    List<Integer> ids = IntStream.range(0, 100).boxed().toList();
    Map<Integer, String> rows =
        ids.stream().filter(id -> id % 2 == 0).collect(toMap(id -> id, id -> "row" + id));
    for (var cache : List.of(odd, other)) {
      ids.forEach(cache::announce);
      assertThat(cache.getMany(ids, misses -> rows)).isEqualTo(rows);
      assertThat(cache.getMany(ids, misses -> Map.of())).isEqualTo(rows);
    }
    assertThat(keys()).isEqualTo(2 * (8 + 100));

    odd.clear();
    assertThat(keys()).isEqualTo(2 * 8 + 100);
    assertThatThrownBy(GuardedCache.builder(redis, "a", Codec.text()).key("{item}").build()::clear)
        .hasMessageContaining("no fixed prefix");
  }

  private static int keys() {
    return NODES.stream().mapToInt(node -> Integer.parseInt(node.run("DBSIZE"))).sum();
  }
}
