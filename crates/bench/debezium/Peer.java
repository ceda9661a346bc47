import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.util.Properties;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Reads a database's log with Debezium's embedded engine, and prints the benchmark's probes. It
 * writes no JSON and talks to no Redis. The arguments are more properties, as NAME=VALUE.
 */
class Peer {
  public static void main(String[] args) {
    Properties properties = new Properties();
    properties.put("name", "peer");
    properties.put("topic.prefix", "peer");
    properties.put("database.hostname", "127.0.0.1");
    properties.put("snapshot.mode", "no_data");
    properties.put("offset.storage", "org.apache.kafka.connect.storage.MemoryOffsetBackingStore");
    properties.put("schema.history.internal", "io.debezium.relational.history.MemorySchemaHistory");
    // By default it looks for changes twice a second.
    properties.put("poll.interval.ms", "1");
    properties.put("max.batch.size", "8192");
    properties.put("max.queue.size", "32768");
    for (String argument : args) {
      String[] pair = argument.split("=", 2);
      properties.put(pair[0], pair[1]);
    }
    DebeziumEngine.create(Connect.class)
        .using(properties)
        .notifying((events, committer) -> {
          events.forEach(event -> print(event.value()));
          committer.markBatchFinished();
        })
        .build()
        .run();
  }

  private static void print(SourceRecord record) {
    if (record.value() instanceof Struct change
        && change.schema().field("after") != null
        && change.get("after") instanceof Struct row
        && row.getString("name").startsWith("users:")) {
      System.out.println(row.getString("name"));
    }
  }
}
