package cacheguard.jedis;

import java.lang.reflect.Constructor;
import java.lang.reflect.InvocationTargetException;
import org.jspecify.annotations.Nullable;
import redis.clients.jedis.AbstractPipeline;
import redis.clients.jedis.CommandArguments;
import redis.clients.jedis.UnifiedJedis;
import redis.clients.jedis.commands.ProtocolCommand;

/** The two calls that differ between the versions of Jedis that Spring Boot 3 and 4 choose. */
final class JedisVersions {
  /** Before Jedis 8, a cluster can route only arguments of this class. */
  private static final @Nullable Constructor<?> CLUSTER_ARGUMENTS = clusterArguments();

  private JedisVersions() {}

  static CommandArguments arguments(ProtocolCommand name) {
    try {
      return CLUSTER_ARGUMENTS == null
          ? new CommandArguments(name)
          : (CommandArguments) CLUSTER_ARGUMENTS.newInstance(name);
    } catch (ReflectiveOperationException failure) {
      throw new IllegalStateException(failure);
    }
  }

  /** Jedis 7 changed the method's return type. */
  static AbstractPipeline pipelined(UnifiedJedis jedis) {
    try {
      return (AbstractPipeline) UnifiedJedis.class.getMethod("pipelined").invoke(jedis);
    } catch (InvocationTargetException | NoSuchMethodException | IllegalAccessException failure) {
      throw new IllegalStateException("Jedis opened no pipeline", failure);
    }
  }

  private static @Nullable Constructor<?> clusterArguments() {
    try {
      return Class.forName("redis.clients.jedis.ClusterCommandArguments")
          .getConstructor(ProtocolCommand.class);
    } catch (ClassNotFoundException | NoSuchMethodException sinceJedis8) {
      return null;
    }
  }
}
