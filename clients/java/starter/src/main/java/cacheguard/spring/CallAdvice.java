package cacheguard.spring;

import java.lang.reflect.AccessibleObject;
import java.lang.reflect.Method;
import java.util.Optional;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;

/** Runs Spring's own cache interceptor inside a {@link Call}. */
record CallAdvice(MethodInterceptor caching) implements MethodInterceptor {
  @Override
  public @Nullable Object invoke(MethodInvocation invocation) throws Throwable {
    try (Call call = Call.begin()) {
      return caching.invoke(new Watched(invocation, call));
    }
  }

  private record Watched(MethodInvocation invocation, Call call) implements MethodInvocation {
    @Override
    public @Nullable Object proceed() throws Throwable {
      call.enterMethod();
      try {
        return invocation.proceed();
      } catch (Exception failure) {
        Optional<Object> cached = call.fail();
        if (cached.isEmpty()) {
          throw failure;
        }
        return getMethod().getReturnType() == Optional.class ? cached : cached.get();
      } finally {
        call.leaveMethod();
      }
    }

    @Override
    public Method getMethod() {
      return invocation.getMethod();
    }

    @Override
    public @Nullable Object[] getArguments() {
      return invocation.getArguments();
    }

    @Override
    public @Nullable Object getThis() {
      return invocation.getThis();
    }

    @Override
    public AccessibleObject getStaticPart() {
      return invocation.getStaticPart();
    }
  }
}
