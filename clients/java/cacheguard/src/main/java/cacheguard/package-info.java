/** Reads and writes a cached table through cacheguard. Start at {@link GuardedCache}. */
@NullMarked
package cacheguard;

import org.jspecify.annotations.NullMarked;
