import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.zip.CRC32;
import redis.clients.jedis.CommandArguments;
import redis.clients.jedis.UnifiedJedis;
import redis.clients.jedis.exceptions.JedisException;

/**
 * Reads and writes one table through cacheguard, with Jedis. Rows are cached at {@code table:id},
 * or at {@code {table:shard}:id} when {@code shards} is not 0.
 */
public record GuardedCache(UnifiedJedis redis, String table, int shards) {
  /** Nothing is known about the row. Answer 503, never 404. */
  public static final class TryLater extends Exception {
    private static final long serialVersionUID = 1;
    public final long waitMs;

    TryLater(long waitMs) {
      super("try again in " + waitMs + " ms");
      this.waitMs = waitMs;
    }
  }

  /** Commits the caller's transaction: {@code connection::commit}. */
  public interface Commit {
    void run() throws Exception;
  }

  /** The shard that {@code item} belongs to, as the module and pbf compute it. */
  public static int shardOf(String item, int shards) {
    CRC32 crc = new CRC32();
    crc.update(item.getBytes(UTF_8));
    return (int) (crc.getValue() % shards);
  }

  /** Gives the row, or nothing if it does not exist. {@code load} queries the SQL primary. */
  public Optional<byte[]> read(String item, Duration timeout, Callable<Optional<byte[]>> load)
      throws Exception {
    long deadline = System.nanoTime() + timeout.toNanos();
    while (true) {
      List<?> answer = (List<?>) redis.executeCommand(guard("GET", item));
      String word = new String((byte[]) answer.get(0), UTF_8);
      switch (word) {
        case "HIT":
          return Optional.of((byte[]) answer.get(1));
        case "NULL", "BLOCKED", "INVALID":
          return Optional.empty();
        case "MISS":
          return fill(item, (byte[]) answer.get(1), load);
        default:
          long waitMs = (Long) answer.get(1);
          long leftMs = (deadline - System.nanoTime()) / 1_000_000;
          if (!word.equals("BUSY") || leftMs <= 0) { // SHED, or BUSY for too long
            throw new TryLater(waitMs);
          }
          Thread.sleep(Math.min(waitMs, leftMs));
      }
    }
  }

  /** Call between INSERT and COMMIT. If {@code commit} is never called, roll back. */
  public void insert(String item, Commit commit) throws Exception {
    redis.executeCommand(command("PBF.ADD", item));
    try {
      commit.run();
    } finally { // A commit whose reply was lost has still happened.
      redis.executeCommand(guard("ADD", item));
    }
  }

  /** Call after an UPDATE or DELETE has committed. */
  public void invalidate(String item) {
    redis.del(key(item));
  }

  /** Call after a DELETE has committed, if the id is never used again. */
  public void retire(String item) {
    invalidate(item);
    redis.executeCommand(command("PBF.DEL", item));
  }

  private Optional<byte[]> fill(String item, byte[] token, Callable<Optional<byte[]>> load)
      throws Exception {
    Optional<byte[]> row;
    try {
      row = load.call();
    } catch (Exception error) {
      report(guard("FAIL", item).add(token));
      throw error;
    }
    report(
        row.isPresent()
            ? guard("SET", item).add(token).add(row.get())
            : guard("NULL", item).add(token));
    return row;
  }

  // A report that is lost costs one lease period, so it must not fail the read.
  private void report(CommandArguments command) {
    try {
      redis.executeCommand(command);
    } catch (JedisException error) {
      System.getLogger("cacheguard").log(System.Logger.Level.WARNING, error.getMessage());
    }
  }

  private String filter(String item) {
    return shards == 0 ? table : "{" + table + ":" + shardOf(item, shards) + "}";
  }

  private String key(String item) {
    return filter(item) + ":" + item;
  }

  private CommandArguments guard(String verb, String item) {
    return command("GUARD." + verb, item).key(key(item));
  }

  private CommandArguments command(String name, String item) {
    return new CommandArguments(() -> name.getBytes(UTF_8)).key(filter(item)).add(item);
  }
}
