package cacheguard;

import java.time.Duration;
import org.jspecify.annotations.Nullable;

/**
 * Nothing is known about the row: a limit refused the load, another caller's load took too long, or
 * Redis failed, which is then the cause. Answer 503, never 404, and do not query the database.
 */
public final class TryLaterException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final long waitMs;

  // A flood can be shed many thousand times a second, so only a failure has a stack trace.
  TryLaterException(String why, long waitMs, @Nullable Throwable cause) {
    super("try again in " + waitMs + " ms: " + why, cause, true, cause != null);
    this.waitMs = waitMs;
  }

  public Duration retryAfter() {
    return Duration.ofMillis(waitMs);
  }
}
