package cacheguard.scenario;

import static java.nio.charset.StandardCharsets.UTF_8;

import cacheguard.Codec;
import cacheguard.GuardedCache;
import cacheguard.Transport;
import cacheguard.TryLaterException;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.function.Supplier;

/** Puts the library under the shared scenario. clients/README.md has the protocol. */
public final class Driver {
  private final PrintStream out = new PrintStream(System.out, true, UTF_8);
  private final Map<String, BlockingQueue<List<String>>> calls = new ConcurrentHashMap<>();
  private final Map<String, GuardedCache<String, String>> caches = new ConcurrentHashMap<>();
  private final Client client;
  private final Transport replica;
  private final String table;
  private final int shards;

  private Driver(String[] args) {
    int protocol = Integer.parseInt(args[1]);
    int replicaPort = Integer.parseInt(args[6]);
    client = Client.connect(args[0], protocol, args[2], Integer.parseInt(args[3]));
    replica =
        replicaPort == 0
            ? null
            : Client.connect(args[0], protocol, "node", replicaPort).transport();
    table = args[4];
    shards = Integer.parseInt(args[5]);
  }

  public static void main(String[] args) throws IOException {
    Driver driver = new Driver(args);
    new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines().forEach(driver::hear);
    System.exit(0);
  }

  private void hear(String line) {
    List<String> words = List.of(line.split(" ", -1));
    String number = words.get(0);
    List<String> rest = words.subList(1, words.size());
    BlockingQueue<List<String>> answers = calls.putIfAbsent(number, new LinkedBlockingQueue<>());
    if (answers != null) {
      answers.add(rest);
    } else {
      new Thread(() -> finish(number, rest)).start();
    }
  }

  private void finish(String number, List<String> call) {
    String result;
    try {
      result = run(number, call.get(0), call.get(1), call.subList(2, call.size()));
    } catch (TryLaterException later) {
      result = "later " + later.getMessage();
    } catch (Exception failure) {
      result = "error " + failure.getMessage();
    }
    calls.remove(number);
    out.println(number + " " + result.replace('\n', ' '));
  }

  private String run(String number, String verb, String option, List<String> ids) throws Exception {
    String id = ids.isEmpty() ? "" : ids.get(0);
    switch (verb) {
      case "shard" -> {
        return Integer.toString(GuardedCache.shardOf(id, Integer.parseInt(option)));
      }
      case "key" -> {
        return builder().key(option).lower(true).build().key(id);
      }
      case "get" -> {
        Optional<String> row =
            cache(option)
                .get(id, miss -> Optional.ofNullable(ask(number, "load " + miss).get(miss)));
        return found(row.map(text -> Map.of(id, text)).orElse(Map.of()));
      }
      case "get_many" -> {
        return found(
            cache(option).getMany(ids, misses -> ask(number, "load " + String.join(" ", misses))));
      }
      case "announce" -> cache(option).announce(id);
      case "add" -> cache(option).add(id);
      case "insert" -> cache(option).insert(id, () -> ask(number, "commit"));
      case "invalidate" -> cache(option).invalidate(id);
      case "retire" -> cache(option).retire(id);
      case "hits" -> {
        GuardedCache<String, String> cache = cache("1000");
        repeat(option, () -> cache.get(id, miss -> Optional.empty()).orElseThrow());
      }
      case "gets" -> repeat(option, () -> client.get().apply(id));
      default -> throw new IllegalArgumentException("no such call: " + verb);
    }
    return "done";
  }

  private GuardedCache.Builder<String> builder() {
    return GuardedCache.builder(client.transport(), table, Codec.text())
        .shards(shards)
        .replica(replica);
  }

  private GuardedCache<String, String> cache(String timeoutMs) {
    return caches.computeIfAbsent(
        timeoutMs, ms -> builder().timeout(Duration.ofMillis(Long.parseLong(ms))).build());
  }

  private Map<String, String> ask(String number, String question)
      throws IOException, InterruptedException {
    out.println(number + " " + question);
    List<String> answer = calls.get(number).take();
    if (answer.get(0).equals("fail")) {
      throw new IOException("the database is down");
    }
    Map<String, String> rows = new HashMap<>();
    answer.stream().skip(1).map(row -> row.split("=", 2)).forEach(row -> rows.put(row[0], row[1]));
    return rows;
  }

  private static String found(Map<String, String> rows) {
    StringBuilder line = new StringBuilder("found");
    rows.forEach((id, row) -> line.append(' ').append(id).append('=').append(row));
    return line.toString();
  }

  private static void repeat(String count, Supplier<String> read) {
    for (int i = Integer.parseInt(count); i > 0; i--) {
      Objects.requireNonNull(read.get());
    }
  }
}
