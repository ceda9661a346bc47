package cacheguard.spring;

import cacheguard.Transport;
import cacheguard.lettuce.LettuceTransport;
import io.lettuce.core.AbstractRedisAsyncCommands;
import java.util.Collections;
import java.util.List;
import java.util.function.Consumer;
import org.springframework.data.redis.connection.RedisConnection;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/** The connection that Spring Boot has set up. The factory connects lazily, and may replace it. */
record FactoryTransport(LettuceConnectionFactory factory) implements Transport {
  @Override
  public List<Reply> send(List<Command> commands) {
    try (RedisConnection connection = factory.getConnection()) {
      return over(connection).send(commands);
    } catch (RuntimeException failure) {
      return Collections.nCopies(commands.size(), Reply.failed(failure));
    }
  }

  @Override
  public void scan(String pattern, String type, Consumer<List<String>> batches) {
    try (RedisConnection connection = factory.getConnection()) {
      over(connection).scan(pattern, type, batches);
    }
  }

  private static Transport over(RedisConnection connection) {
    var commands = (AbstractRedisAsyncCommands<?, ?>) connection.getNativeConnection();
    return new LettuceTransport(commands.getConnection());
  }
}
