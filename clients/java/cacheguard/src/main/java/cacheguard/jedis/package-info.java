/** The transport for Jedis. */
@NullMarked
package cacheguard.jedis;

import org.jspecify.annotations.NullMarked;
