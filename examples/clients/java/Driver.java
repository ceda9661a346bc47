import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.time.Duration;
import java.util.Optional;
import java.util.Scanner;
import redis.clients.jedis.DefaultJedisClientConfig;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.RedisProtocol;

/** Puts the example under the shared scenario; see tests/examples/clients.rs. */
public final class Driver {
  private static final Scanner LINES = new Scanner(System.in, UTF_8);

  private static Optional<byte[]> ask(String question) throws IOException {
    System.out.println(question);
    String answer = LINES.nextLine();
    if (answer.equals("fail")) {
      throw new IOException("the database is down");
    }
    return answer.equals("none") ? Optional.empty() : Optional.of(answer.getBytes(UTF_8));
  }

  private static String run(GuardedCache cache, String verb, String item, int number)
      throws Exception {
    switch (verb) {
      case "read" -> {
        Optional<byte[]> row = cache.read(item, Duration.ofMillis(number), () -> ask("load"));
        return row.map(bytes -> "found " + new String(bytes, UTF_8)).orElse("absent");
      }
      case "shard" -> {
        return String.valueOf(GuardedCache.shardOf(item, number));
      }
      case "insert" -> cache.insert(item, () -> ask("commit"));
      case "invalidate" -> cache.invalidate(item);
      default -> cache.retire(item);
    }
    return "done";
  }

  public static void main(String[] args) {
    var address = new HostAndPort("127.0.0.1", Integer.parseInt(args[0]));
    var config =
        DefaultJedisClientConfig.builder().protocol(RedisProtocol.valueOf("RESP" + args[1])).build();
    try (var redis = RedisClient.builder().hostAndPort(address).clientConfig(config).build()) {
      var cache = new GuardedCache(redis, "users", Integer.parseInt(args[2]));
      while (LINES.hasNextLine()) {
        String[] words = LINES.nextLine().split(" ");
        try {
          System.out.println(run(cache, words[0], words[1], Integer.parseInt(words[2])));
        } catch (GuardedCache.TryLater later) {
          System.out.println("later");
        } catch (Exception error) {
          System.out.println("error " + error.getMessage());
        }
      }
    }
  }
}
