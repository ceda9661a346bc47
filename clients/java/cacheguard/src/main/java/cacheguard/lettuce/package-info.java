/** The transport for Lettuce. */
@NullMarked
package cacheguard.lettuce;

import org.jspecify.annotations.NullMarked;
