package shop;

import cacheguard.TryLaterException;
import cacheguard.spring.CacheguardCache;
import cacheguard.spring.CacheguardCacheManager;
import java.util.Collection;
import java.util.List;
import org.springframework.http.HttpStatus;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.DeleteMapping;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.PutMapping;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.ResponseStatus;
import org.springframework.web.bind.annotation.RestController;
import shop.Users.User;

@RestController
@RequestMapping("/users")
class UsersController {
  private final Users users;
  private final CacheguardCache cache;

  UsersController(Users users, CacheguardCacheManager caches) {
    this.users = users;
    this.cache = caches.guarded("users");
  }

  @GetMapping("/{id}")
  ResponseEntity<User> one(@PathVariable long id) {
    return ResponseEntity.of(users.find(id));
  }

  @GetMapping
  Collection<User> many(@RequestParam List<Long> ids) {
    return cache.getMany(ids, users::queryMany).values();
  }

  @PostMapping
  @ResponseStatus(HttpStatus.CREATED)
  User create(@RequestParam String name) {
    return users.create(name);
  }

  @PutMapping("/{id}")
  ResponseEntity<Void> rename(@PathVariable long id, @RequestParam String name) {
    return done(users.rename(id, name));
  }

  @DeleteMapping("/{id}")
  ResponseEntity<Void> delete(@PathVariable long id) {
    return done(users.delete(id));
  }

  @ExceptionHandler
  ResponseEntity<Void> tryLater(TryLaterException later) {
    return ResponseEntity.status(HttpStatus.SERVICE_UNAVAILABLE)
        .header("Retry-After", Long.toString(later.retryAfter().plusMillis(999).toSeconds()))
        .build();
  }

  private static ResponseEntity<Void> done(boolean found) {
    return ResponseEntity.status(found ? HttpStatus.NO_CONTENT : HttpStatus.NOT_FOUND).build();
  }
}
