package cacheguard;

/** What the guard said of one item. */
public enum Answer {
  HIT,
  NULL,
  BLOCKED,
  INVALID,
  MISS,
  BUSY,
  SHED,
  /** Redis gave an error, or nothing. */
  FAILED
}
