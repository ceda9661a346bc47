package cacheguard.scenario;

import cacheguard.Transport;
import cacheguard.jedis.JedisTransport;
import cacheguard.lettuce.LettuceTransport;
import io.lettuce.core.ClientOptions;
import io.lettuce.core.RedisURI;
import io.lettuce.core.cluster.ClusterClientOptions;
import io.lettuce.core.cluster.ClusterTopologyRefreshOptions;
import io.lettuce.core.protocol.ProtocolVersion;
import java.time.Duration;
import java.util.Set;
import java.util.function.UnaryOperator;
import redis.clients.jedis.DefaultJedisClientConfig;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.RedisClusterClient;
import redis.clients.jedis.RedisProtocol;
import redis.clients.jedis.RedisSentinelClient;
import redis.clients.jedis.UnifiedJedis;

/** A Redis client as an application would set it up, and its bare GET. */
record Client(Transport transport, UnaryOperator<String> get) {
  private static final String HOST = "127.0.0.1";
  private static final Duration TIMEOUT = Duration.ofSeconds(10);

  static Client connect(String name, int protocol, String topology, int port) {
    return name.equals("jedis")
        ? jedis(protocol, topology, port)
        : lettuce(protocol, topology, port);
  }

  private static Client jedis(int protocol, String topology, int port) {
    HostAndPort address = new HostAndPort(HOST, port);
    var config =
        DefaultJedisClientConfig.builder()
            .protocol(RedisProtocol.valueOf("RESP" + protocol))
            .timeoutMillis((int) TIMEOUT.toMillis())
            .build();
    UnifiedJedis jedis =
        switch (topology) {
          case "cluster" ->
              RedisClusterClient.builder()
                  .nodes(Set.of(address))
                  .maxTotalRetriesDuration(Duration.ofSeconds(2))
                  .clientConfig(config)
                  .build();
          case "sentinel" ->
              RedisSentinelClient.builder()
                  .masterName("mymaster")
                  .sentinels(Set.of(address))
                  .clientConfig(config)
                  .build();
          default -> RedisClient.builder().hostAndPort(address).clientConfig(config).build();
        };
    return new Client(new JedisTransport(jedis), jedis::get);
  }

  private static Client lettuce(int protocol, String topology, int port) {
    RedisURI uri =
        (topology.equals("sentinel")
                ? RedisURI.Builder.sentinel(HOST, port, "mymaster")
                : RedisURI.Builder.redis(HOST, port))
            .withTimeout(TIMEOUT)
            .build();
    ClientOptions options =
        ClientOptions.builder().protocolVersion(ProtocolVersion.valueOf("RESP" + protocol)).build();
    if (topology.equals("cluster")) {
      var client = io.lettuce.core.cluster.RedisClusterClient.create(uri);
      var refresh =
          ClusterTopologyRefreshOptions.builder().enablePeriodicRefresh(Duration.ofMillis(500));
      client.setOptions(
          ClusterClientOptions.builder(options).topologyRefreshOptions(refresh.build()).build());
      var connection = client.connect();
      return new Client(new LettuceTransport(connection), connection.sync()::get);
    }
    var client = io.lettuce.core.RedisClient.create(uri);
    client.setOptions(options);
    var connection = client.connect();
    return new Client(new LettuceTransport(connection), connection.sync()::get);
  }
}
