package shop;

import java.io.Serializable;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Collectors;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.CachePut;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.jdbc.support.GeneratedKeyHolder;
import org.springframework.stereotype.Repository;
import org.springframework.transaction.annotation.Transactional;

/** The follower sees every write. The annotations on writes let a caller read its own at once. */
@Repository
class Users {
  record User(long id, String name) implements Serializable {}

  private final JdbcClient sql;

  Users(JdbcClient sql) {
    this.sql = sql;
  }

  @Cacheable("users")
  public Optional<User> find(long id) {
    return sql.sql("SELECT id, name FROM users WHERE id = ?")
        .param(id)
        .query(User.class)
        .optional();
  }

  public Map<Long, User> queryMany(List<Long> ids) {
    var rows = sql.sql("SELECT id, name FROM users WHERE id IN (:ids)").param("ids", ids);
    return rows.query(User.class).list().stream().collect(Collectors.toMap(User::id, row -> row));
  }

  @CachePut(cacheNames = "users", key = "#result.id")
  @Transactional
  public User create(String name) {
    var id = new GeneratedKeyHolder();
    sql.sql("INSERT INTO users (name) VALUES (?)").param(name).update(id);
    return new User(id.getKey().longValue(), name);
  }

  @CacheEvict(cacheNames = "users", key = "#id", condition = "#result")
  @Transactional
  public boolean rename(long id, String name) {
    return sql.sql("UPDATE users SET name = ? WHERE id = ?").params(name, id).update() > 0;
  }

  @CacheEvict(cacheNames = "users", key = "#id", condition = "#result")
  @Transactional
  public boolean delete(long id) {
    return sql.sql("DELETE FROM users WHERE id = ?").param(id).update() > 0;
  }
}
