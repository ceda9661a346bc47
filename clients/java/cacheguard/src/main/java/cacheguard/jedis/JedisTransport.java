package cacheguard.jedis;

import static java.nio.charset.StandardCharsets.US_ASCII;

import cacheguard.Transport;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import redis.clients.jedis.AbstractPipeline;
import redis.clients.jedis.CommandArguments;
import redis.clients.jedis.Response;
import redis.clients.jedis.ScanIteration;
import redis.clients.jedis.UnifiedJedis;
import redis.clients.jedis.exceptions.JedisDataException;
import redis.clients.jedis.exceptions.JedisRedirectionException;

/** Jedis 5.2 or later, on one node, Sentinel or a cluster. */
public final class JedisTransport implements Transport {
  private final UnifiedJedis jedis;

  public JedisTransport(UnifiedJedis jedis) {
    this.jedis = jedis;
  }

  @Override
  public List<Reply> send(List<Command> commands) {
    if (commands.size() < 2) {
      return commands.isEmpty() ? List.of() : List.of(sendAlone(commands.get(0)));
    }
    List<Response<Object>> responses = new ArrayList<>(commands.size());
    RuntimeException broken = null;
    try (AbstractPipeline pipeline = JedisVersions.pipelined(jedis)) {
      commands.forEach(command -> responses.add(pipeline.sendCommand(arguments(command))));
    } catch (RuntimeException failure) {
      broken = failure;
    }

    // A pipeline neither follows a redirection nor looks for a new primary. A single command does.
    List<Reply> replies = new ArrayList<>(commands.size());
    Reply unreachable = null;
    for (int i = 0; i < commands.size(); i++) {
      Reply reply = broken == null ? reply(responses.get(i)) : Reply.failed(broken);
      if (reply.failure() instanceof JedisRedirectionException || isLost(reply)) {
        reply = unreachable != null ? unreachable : sendAlone(commands.get(i));
        unreachable = isLost(reply) ? reply : null; // One timeout is enough.
      }
      replies.add(reply);
    }
    return replies;
  }

  @Override
  public void scan(String pattern, String type, Consumer<List<String>> batches) {
    ScanIteration scan = jedis.scanIteration(1000, pattern, type);
    while (!scan.isIterationCompleted()) {
      batches.accept(scan.nextBatch().getResult());
    }
  }

  private Reply sendAlone(Command command) {
    return reply(() -> jedis.executeCommand(arguments(command)));
  }

  private static boolean isLost(Reply reply) {
    return reply.failure() != null && !(reply.failure() instanceof JedisDataException);
  }

  private static CommandArguments arguments(Command command) {
    List<byte[]> given = command.arguments();
    byte[] name = command.name().getBytes(US_ASCII);
    CommandArguments arguments = JedisVersions.arguments(() -> name).key(given.get(0));
    for (int i = 1; i < given.size(); i++) {
      arguments.add(given.get(i));
    }
    return arguments;
  }

  private static Reply reply(Supplier<@Nullable Object> response) {
    try {
      List<@Nullable Object> values = new ArrayList<>();
      flatten(response.get(), values);
      return new Reply(values, null);
    } catch (RuntimeException failure) {
      for (Throwable last : failure.getSuppressed()) {
        if (last instanceof JedisRedirectionException redirection) {
          return Reply.failed(redirection); // Jedis ran out of attempts while the slot moved.
        }
      }
      return Reply.failed(failure);
    }
  }

  private static void flatten(@Nullable Object value, List<@Nullable Object> values) {
    if (value instanceof List<?> array) {
      array.forEach(element -> flatten(element, values));
    } else {
      values.add(value);
    }
  }
}
