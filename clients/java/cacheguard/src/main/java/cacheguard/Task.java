package cacheguard;

/** A function that may throw a checked exception, such as a query. */
@FunctionalInterface
public interface Task<T, R, E extends Exception> {
  R apply(T input) throws E;
}
