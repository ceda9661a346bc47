package cacheguard.tests;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.stream.Collectors;
import redis.clients.jedis.Jedis;
import redis.clients.jedis.exceptions.JedisConnectionException;

/** A private Redis with the module that CACHEGUARD_MODULE names. */
final class Server implements AutoCloseable {
  static final String HOST = "127.0.0.1";

  final int port = freePort();
  private final Process process;

  Server(Path folder, String... options) throws IOException {
    String program = Objects.requireNonNullElse(System.getenv("REDIS_SERVER"), "redis-server");
    String module = Objects.requireNonNull(System.getenv("CACHEGUARD_MODULE"), "CACHEGUARD_MODULE");
    List<String> command = new ArrayList<>();
    command.addAll(List.of(program, "--bind", HOST, "--port", "" + port, "--save", ""));
    command.addAll(List.of("--loadmodule", module, "--cluster-config-file", port + ".conf"));
    command.addAll(List.of(options));
    process =
        new ProcessBuilder(command)
            .directory(folder.toFile())
            .redirectOutput(folder.resolve(port + ".log").toFile())
            .start();
    waitUntil(this::isUp);
  }

  /** Sends a line of words, and gives the reply as one line. */
  String run(String line) {
    String[] words = line.split(" ", -1);
    try (Jedis jedis = new Jedis(HOST, port, 60_000)) {
      String[] arguments = Arrays.copyOfRange(words, 1, words.length);
      return text(jedis.sendCommand(() -> words[0].getBytes(UTF_8), arguments));
    }
  }

  /** A number of {@code GUARD.STATS users}. */
  long stat(String name) {
    List<String> words = List.of(run("GUARD.STATS users").split(" ", -1));
    return Long.parseLong(words.get(words.indexOf(name) + 1));
  }

  @Override
  public void close() {
    process.destroyForcibly().onExit().join();
  }

  static void waitUntil(BooleanSupplier holds) {
    long start = System.nanoTime();
    while (!holds.getAsBoolean()) {
      if (System.nanoTime() - start > 60_000_000_000L) {
        throw new AssertionError("timed out");
      }
      LockSupport.parkNanos(2_000_000);
    }
  }

  /** From below the range that the kernel hands to outgoing connections. */
  static int freePort() {
    for (int tries = 0; ; tries++) {
      int port = ThreadLocalRandom.current().nextInt(10_000, 30_000);
      try (ServerSocket socket = new ServerSocket(port, 1, InetAddress.getLoopbackAddress())) {
        return socket.getLocalPort();
      } catch (IOException taken) {
        if (tries == 100) {
          throw new UncheckedIOException(taken);
        }
      }
    }
  }

  private boolean isUp() {
    try {
      return run("PING").equals("PONG");
    } catch (JedisConnectionException notYet) {
      return false;
    }
  }

  private static String text(Object reply) {
    if (reply instanceof List<?> array) {
      return array.stream().map(Server::text).collect(Collectors.joining(" "));
    }
    return reply instanceof byte[] bytes ? new String(bytes, UTF_8) : String.valueOf(reply);
  }
}
