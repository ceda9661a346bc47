<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>io.github.cacheguard</groupId>
    <artifactId>cacheguard-parent</artifactId>
    <version>0.1.0</version>
  </parent>

  <artifactId>cacheguard</artifactId>
  <name>cacheguard</name>
  <description>Reads through the cacheguard module for Redis, on Jedis or Lettuce</description>

  <dependencies>
    <dependency>
      <groupId>org.jspecify</groupId>
      <artifactId>jspecify</artifactId>
    </dependency>
    <dependency>
      <groupId>redis.clients</groupId>
      <artifactId>jedis</artifactId>
      <optional>true</optional>
    </dependency>
    <dependency>
      <groupId>io.lettuce</groupId>
      <artifactId>lettuce-core</artifactId>
      <optional>true</optional>
    </dependency>
  </dependencies>
</project>
