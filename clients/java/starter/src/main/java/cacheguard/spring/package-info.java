/** Sends Spring's cache annotations through cacheguard. */
@NullMarked
package cacheguard.spring;

import org.jspecify.annotations.NullMarked;
