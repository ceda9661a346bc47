package cacheguard.bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntConsumer;
import java.util.stream.LongStream;
import org.redisson.Redisson;
import org.redisson.api.RBloomFilter;
import org.redisson.client.codec.LongCodec;
import org.redisson.config.Config;

/**
 * The application's side of {@code make bench ONLY=spring}. It takes REDIS_PORT MYSQL_PORT ROWS,
 * and then runs a turn for each line "STACK WORKLOAD MILLISECONDS" of its input. For each it prints
 * the calls a second, the calls, the queries and the stale reads.
 */
public final class Bench {
  private static final int THREADS = 16;
  private static final int HOT_ROWS = 1000;
  private static final int CHANGING_ROWS = 20;
  private static final int PAGE = 50;

  private final ExecutorService threads = Executors.newFixedThreadPool(THREADS);
  private final AtomicLong versions = new AtomicLong();
  private final long rows;

  private Bench(long rows) {
    this.rows = rows;
  }

  public static void main(String[] args) throws Exception {
    Bench bench = new Bench(Long.parseLong(args[2]));
    List<String> properties =
        List.of(
            "--spring.data.redis.url=redis://127.0.0.1:" + args[0],
            "--spring.cache.redis.time-to-live=1h",
            "--spring.datasource.url=jdbc:mysql://root@127.0.0.1:"
                + args[1]
                + "/shop?sslMode=DISABLED",
            "--spring.datasource.hikari.maximum-pool-size=" + THREADS);
    List<Stack> stacks = new ArrayList<>(List.of(Stack.cacheguard(properties)));
    stacks.addAll(Stack.usual(properties, bench.bloomFilter(args[0])));

    var input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      String[] words = line.split(" ", -1);
      Stack stack = stacks.get(Integer.parseInt(words[0]));
      System.out.println(bench.turn(stack, words[1], Long.parseLong(words[2]) * 1_000_000));
    }
    System.exit(0);
  }

  private RBloomFilter<Long> bloomFilter(String port) {
    Config config = new Config();
    config.useSingleServer().setAddress("redis://127.0.0.1:" + port);
    RBloomFilter<Long> filter = Redisson.create(config).getBloomFilter("bloom", LongCodec.INSTANCE);
    filter.tryInit(rows, 0.001);
    for (long first = 1; first <= rows; first += 500) {
      filter.add(LongStream.range(first, first + 500).boxed().toList());
    }
    return filter;
  }

  private String turn(Stack stack, String workload, long nanos) throws Exception {
    LongAdder calls = new LongAdder();
    LongAdder stale = new LongAdder();
    IntConsumer call = prepare(stack, workload, stale);
    Stack.QUERIES.reset();
    long start = System.nanoTime();
    List<Callable<Void>> workers = new ArrayList<>();
    for (int i = 0; i < THREADS; i++) {
      int thread = i;
      workers.add(
          () -> {
            // A cold turn ends early rather than run out of rows.
            while (System.nanoTime() - start < nanos
                && !(workload.contains("page") && (calls.sum() + THREADS) * PAGE > rows)) {
              call.accept(thread);
              calls.increment();
            }
            return null;
          });
    }
    for (Future<Void> worker : threads.invokeAll(workers)) {
      worker.get();
    }
    double rate = calls.sum() * 1e9 / (System.nanoTime() - start);
    return rate + " " + calls + " " + Stack.QUERIES + " " + stale;
  }

  private IntConsumer prepare(Stack stack, String workload, LongAdder stale) {
    AtomicLong next = new AtomicLong(1);
    return switch (workload) {
      case "hits" -> {
        LongStream.rangeClosed(1, HOT_ROWS).forEach(id -> check(stack.find().apply(id) != null));
        yield thread -> check(stack.find().apply(1 + random(HOT_ROWS)) != null);
      }
      case "flood" -> thread -> check(stack.find().apply(rows + 1 + random(1L << 40)) == null);
      case "page" -> thread -> readPage(stack, next.getAndAdd(PAGE));
      case "page-one-by-one" ->
          thread -> readPage(Stack.oneByOne(stack.find(), stack.users()), next.getAndAdd(PAGE));
      case "changing" -> changing(stack, stale);
      default -> throw new IllegalArgumentException(workload);
    };
  }

  private static void readPage(Stack stack, long first) {
    List<Long> ids = LongStream.range(first, first + PAGE).boxed().toList();
    check(stack.page().apply(ids).stream().map(Stack.User::id).toList().equals(ids));
  }

  /** One thread updates. A read is stale if it lacks an update that returned before it began. */
  private IntConsumer changing(Stack stack, LongAdder stale) {
    AtomicLongArray written = new AtomicLongArray(CHANGING_ROWS + 1);
    return thread -> {
      int id = 1 + (int) random(CHANGING_ROWS);
      if (thread == 0) {
        long version = versions.incrementAndGet();
        stack.users().update(id, version);
        written.set(id, version);
        LockSupport.parkNanos(100_000);
      } else {
        long least = written.get(id);
        if (stack.find().apply(id).version() < least) {
          stale.increment();
        }
      }
    };
  }

  private static long random(long bound) {
    return ThreadLocalRandom.current().nextLong(bound);
  }

  private static void check(boolean isRight) {
    if (!isRight) {
      throw new AssertionError("a wrong answer");
    }
  }
}
