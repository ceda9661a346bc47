package cacheguard.spring;

import org.jspecify.annotations.Nullable;

/** One item of a cache, or with no item all of them. */
record Slot(String cache, @Nullable String item) {
  Slot wholeCache() {
    return new Slot(cache, null);
  }
}
