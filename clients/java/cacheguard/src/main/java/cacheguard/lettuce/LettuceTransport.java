package cacheguard.lettuce;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import cacheguard.Transport;
import io.lettuce.core.LettuceFutures;
import io.lettuce.core.RedisCommandExecutionException;
import io.lettuce.core.api.StatefulConnection;
import io.lettuce.core.cluster.api.StatefulRedisClusterConnection;
import io.lettuce.core.cluster.models.partitions.RedisClusterNode;
import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.output.CommandOutput;
import io.lettuce.core.protocol.AsyncCommand;
import io.lettuce.core.protocol.CommandArgs;
import io.lettuce.core.protocol.CommandType;
import io.lettuce.core.protocol.ProtocolKeyword;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Lettuce 6.5 or later, on one node, Sentinel or a cluster. The connection may be shared. */
public final class LettuceTransport implements Transport {
  private final StatefulConnection<byte[], byte[]> connection;

  /** The connection may have any codec, since each command brings its own. */
  @SuppressWarnings("unchecked")
  public LettuceTransport(StatefulConnection<?, ?> connection) {
    this.connection = (StatefulConnection<byte[], byte[]>) connection;
  }

  @Override
  public List<Reply> send(List<Command> commands) {
    List<AsyncCommand<byte[], byte[], List<@Nullable Object>>> sent =
        new ArrayList<>(commands.size());
    commands.forEach(command -> sent.add(prepare(command)));
    try {
      if (sent.size() == 1) {
        connection.dispatch(sent.get(0));
      } else if (!sent.isEmpty()) {
        connection.dispatch(sent);
      }
    } catch (RuntimeException failure) {
      sent.forEach(command -> command.completeExceptionally(failure));
    }

    long timeoutNanos = connection.getTimeout().toNanos();
    long start = System.nanoTime();
    List<Reply> replies = new ArrayList<>(sent.size());
    for (var command : sent) {
      // To Lettuce, 0 means no timeout.
      long left = timeoutNanos == 0 ? 0 : Math.max(1, timeoutNanos - (System.nanoTime() - start));
      try {
        replies.add(new Reply(LettuceFutures.awaitOrCancel(command, left, NANOSECONDS), null));
      } catch (RuntimeException failure) {
        replies.add(Reply.failed(failure));
      }
    }
    return replies;
  }

  @Override
  public void scan(String pattern, String type, Consumer<List<String>> batches) {
    if (connection instanceof StatefulRedisClusterConnection<?, ?> cluster) {
      for (RedisClusterNode node : cluster.getPartitions()) {
        if (!node.hasNoSlots()) {
          new LettuceTransport(cluster.getConnection(node.getNodeId()))
              .scan(pattern, type, batches);
        }
      }
      return;
    }
    String cursor = "0";
    do {
      Stream<String> words = Stream.of(cursor, "MATCH", pattern, "TYPE", type, "COUNT", "1000");
      Command scan = new Command("SCAN", words.map(word -> word.getBytes(UTF_8)).toList());
      Reply reply = send(List.of(scan)).get(0);
      if (reply.failure() != null) {
        throw reply.failure();
      }
      List<String> found = reply.values().stream().map(LettuceTransport::text).toList();
      cursor = found.get(0);
      batches.accept(found.subList(1, found.size()));
    } while (!cursor.equals("0"));
  }

  private static String text(@Nullable Object value) {
    return new String((byte[]) Objects.requireNonNull(value), UTF_8);
  }

  private static AsyncCommand<byte[], byte[], List<@Nullable Object>> prepare(Command command) {
    List<byte[]> given = command.arguments();
    CommandArgs<byte[], byte[]> arguments =
        new CommandArgs<>(ByteArrayCodec.INSTANCE).addKey(given.get(0));
    for (int i = 1; i < given.size(); i++) {
      arguments.add(given.get(i));
    }
    // ReadFrom sends only Lettuce's own command types to replicas.
    ProtocolKeyword name =
        command.mayUseReplica() ? CommandType.valueOf(command.name()) : new Name(command.name());
    return new AsyncCommand<>(
        new io.lettuce.core.protocol.Command<>(name, new FlatOutput(), arguments));
  }

  private record Name(String text) implements ProtocolKeyword {
    @Override
    public byte[] getBytes() {
      return text.getBytes(UTF_8);
    }

    @Override
    public String toString() {
      return text;
    }
  }

  private static final class FlatOutput
      extends CommandOutput<byte[], byte[], List<@Nullable Object>> {
    private boolean inArray;

    FlatOutput() {
      super(ByteArrayCodec.INSTANCE, new ArrayList<>());
    }

    @Override
    public void multi(int count) {
      inArray = true;
    }

    @Override
    public void set(@Nullable ByteBuffer bytes) {
      output.add(bytes == null ? null : codec.decodeValue(bytes));
    }

    @Override
    public void set(long integer) {
      output.add(integer);
    }

    @Override
    public void set(boolean value) {
      output.add(value);
    }

    @Override
    public void setError(ByteBuffer error) {
      if (inArray) {
        output.add(new RedisCommandExecutionException(UTF_8.decode(error).toString()));
      } else {
        super.setError(error);
      }
    }
  }
}
