package cacheguard;

import static cacheguard.Address.bytes;
import static java.nio.charset.StandardCharsets.US_ASCII;

import cacheguard.Transport.Command;
import cacheguard.Transport.Reply;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** One round of questions to Redis. A failure is an outcome, so that no token is dropped. */
final class Reader {
  static final long MOVING_SLOT_WAIT_MS = 20;
  private static final long FAILURE_WAIT_MS = 1000;
  private static final byte[] NOTHING = {};

  /** The payload is the value of a HIT, or the token of a MISS. */
  @SuppressWarnings("ArrayRecordComponent")
  record Outcome(
      Address at, Answer answer, byte[] payload, long waitMs, @Nullable RuntimeException cause) {
    static Outcome failed(Address at, @Nullable RuntimeException cause) {
      return new Outcome(at, Answer.FAILED, NOTHING, FAILURE_WAIT_MS, cause);
    }

    TryLaterException tryLater() {
      String why = cause != null ? String.valueOf(cause.getMessage()) : answer.name();
      return new TryLaterException(why, waitMs, cause);
    }
  }

  private Reader() {}

  /** Asks the guard, with one command for each filter. */
  static List<Outcome> ask(Transport redis, List<Address> addresses) {
    List<List<Address>> groups = byFilter(addresses);
    List<Command> commands = new ArrayList<>(groups.size());
    for (List<Address> group : groups) {
      Command command = group.get(0).guard(group.size() == 1 ? "GUARD.GET" : "GUARD.MGET");
      for (Address at : group.subList(1, group.size())) {
        command.arguments().add(bytes(at.item()));
        command.arguments().add(bytes(at.key()));
      }
      commands.add(command);
    }
    return outcomes(redis, groups, commands);
  }

  /** Asks again after BUSY. A load that began since the read did may then answer it. */
  static List<Outcome> askAgain(Transport redis, List<Address> addresses, long waitedMs) {
    byte[] waited = bytes(Long.toString(waitedMs));
    return outcomes(
        redis,
        addresses.stream().map(List::of).toList(),
        addresses.stream().map(at -> at.guard("GUARD.GET", bytes("WAITED"), waited)).toList());
  }

  /** Reads with plain MGET. What is not a HIT has FAILED, for the given cause. */
  static List<Outcome> peek(
      Transport redis, List<Address> addresses, @Nullable RuntimeException cause) {
    return peek(redis, addresses, cause, false);
  }

  static List<Outcome> peekAtReplica(Transport replica, List<Address> addresses) {
    return peek(replica, addresses, null, true);
  }

  private static List<Outcome> peek(
      Transport redis,
      List<Address> addresses,
      @Nullable RuntimeException cause,
      boolean atReplica) {
    List<List<Address>> groups = byFilter(addresses);
    List<Command> commands = new ArrayList<>(groups.size());
    for (List<Address> group : groups) {
      commands.add(
          new Command("MGET", group.stream().map(at -> bytes(at.key())).toList(), atReplica));
    }
    Iterator<Reply> replies = redis.send(commands).iterator();
    List<Outcome> outcomes = new ArrayList<>(addresses.size());
    for (List<Address> group : groups) {
      List<@Nullable Object> values = replies.next().values();
      for (int i = 0; i < group.size(); i++) {
        outcomes.add(
            values.size() == group.size() && values.get(i) instanceof byte[] value
                ? new Outcome(group.get(i), Answer.HIT, value, 0, null)
                : Outcome.failed(group.get(i), cause));
      }
    }
    return outcomes;
  }

  private static List<Outcome> outcomes(
      Transport redis, List<List<Address>> groups, List<Command> commands) {
    Iterator<Reply> replies = redis.send(commands).iterator();
    List<Outcome> outcomes = new ArrayList<>();
    for (List<Address> group : groups) {
      Reply reply = replies.next();
      RuntimeException failure = reply.failure();
      if (failure == null) {
        outcomes.addAll(parse(group, reply.values()));
      } else if (reply.isMoving()) {
        group.forEach(
            at ->
                outcomes.add(new Outcome(at, Answer.BUSY, NOTHING, MOVING_SLOT_WAIT_MS, failure)));
      } else if (reply.isError("MISCONF") || reply.isError("NOREPLICAS")) {
        outcomes.addAll(peek(redis, group, failure));
      } else {
        group.forEach(at -> outcomes.add(Outcome.failed(at, failure)));
      }
    }
    return outcomes;
  }

  private static List<Outcome> parse(List<Address> group, List<@Nullable Object> values) {
    List<Outcome> outcomes = new ArrayList<>(group.size());
    Iterator<@Nullable Object> rest = values.iterator();
    try {
      for (Address at : group) {
        Object word = rest.next();
        if (word instanceof byte[] text) {
          Answer answer = Answer.valueOf(new String(text, US_ASCII));
          Object payload = rest.next();
          byte[] value = payload instanceof byte[] given ? given : NOTHING;
          outcomes.add(new Outcome(at, answer, value, payload instanceof Long ms ? ms : 0, null));
        } else {
          outcomes.add(Outcome.failed(at, (RuntimeException) word));
        }
      }
      // A client that repeats a command after half a reply would give one item another's row.
      if (rest.hasNext()) {
        throw new IllegalStateException("the guard's reply has more answers than questions");
      }
      return outcomes;
    } catch (RuntimeException malformed) {
      return group.stream().map(at -> Outcome.failed(at, malformed)).toList();
    }
  }

  private static List<List<Address>> byFilter(List<Address> addresses) {
    if (addresses.size() == 1) {
      return List.of(addresses);
    }
    Map<String, List<Address>> groups = new LinkedHashMap<>();
    addresses.forEach(at -> groups.computeIfAbsent(at.filter(), key -> new ArrayList<>()).add(at));
    return List.copyOf(groups.values());
  }
}
