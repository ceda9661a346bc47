<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>io.github.cacheguard</groupId>
    <artifactId>cacheguard-parent</artifactId>
    <version>0.1.0</version>
  </parent>

  <artifactId>cacheguard-spring-boot-starter</artifactId>
  <name>cacheguard-spring-boot-starter</name>
  <description>Sends Spring's cache annotations through the cacheguard module for Redis</description>

  <dependencies>
    <dependency>
      <groupId>io.github.cacheguard</groupId>
      <artifactId>cacheguard</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-starter-cache</artifactId>
    </dependency>
    <dependency>
      <groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-starter-data-redis</artifactId>
    </dependency>
    <dependency>
      <groupId>io.micrometer</groupId>
      <artifactId>micrometer-core</artifactId>
      <optional>true</optional>
    </dependency>
    <dependency>
      <groupId>org.springframework</groupId>
      <artifactId>spring-orm</artifactId>
      <optional>true</optional>
    </dependency>
    <dependency>
      <groupId>org.hibernate.orm</groupId>
      <artifactId>hibernate-core</artifactId>
      <optional>true</optional>
    </dependency>
  </dependencies>
</project>
