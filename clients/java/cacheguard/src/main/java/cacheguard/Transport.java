package cacheguard;

import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Carries commands over the application's Redis client, which it never closes. */
public interface Transport {
  /** A command whose first argument is a key, by which a cluster client routes it. */
  record Command(String name, List<byte[]> arguments, boolean mayUseReplica) {
    public Command(String name, List<byte[]> arguments) {
      this(name, arguments, false);
    }
  }

  /**
   * What a command gave.
   *
   * @param values the reply with its arrays flattened: {@code byte[]}, {@code Long}, {@code
   *     Boolean}, null, or the exception for an error inside an array
   * @param failure the client's own exception, if the command failed
   */
  record Reply(List<@Nullable Object> values, @Nullable RuntimeException failure) {
    public static Reply failed(RuntimeException failure) {
      return new Reply(List.of(), failure);
    }

    /** Whether the key's slot is on its way to another node, so that a retry will do. */
    public boolean isMoving() {
      return isError("TRYAGAIN") || isError("ASK") || isError("MOVED");
    }

    /** Whether the server refused the command with this error code. */
    public boolean isError(String code) {
      return failure != null && String.valueOf(failure.getMessage()).startsWith(code + " ");
    }
  }

  /** Sends the commands, pipelined to each node, and gives one reply for each. Never throws. */
  List<Reply> send(List<Command> commands);

  /** Gives the keys of one type that match a pattern, from every primary, a batch at a time. */
  void scan(String pattern, String type, Consumer<List<String>> batches);
}
