# Recording and alert rules for the figures of cacheguard.lua. Load with `rule_files`.
groups:
  - name: cacheguard
    rules:
      # Answers a second, with the label `answer`.
      - record: cacheguard:answers:rate5m
        expr: |
          sum without (key, filename) (label_replace(
            rate(redis_script_values{key=~"cacheguard_(hit|null|blocked|invalid|miss|busy|shed)"}[5m]),
            "answer", "$1", "key", "cacheguard_(.*)"))

      # Each answer's share of the reads: `miss` is the penetration rate, `blocked` the block rate.
      - record: cacheguard:answers:share5m
        expr: |
          cacheguard:answers:rate5m
            / ignoring (answer) group_left () (sum without (answer) (cacheguard:answers:rate5m) > 0)

      # GUARD.STATS of each filter, with the labels `filter` and `field`.
      - record: cacheguard:filter
        expr: |
          sum without (key, filename) (label_replace(label_replace(
            redis_script_values{key=~"cacheguard_filter_[a-z_]+:.*"},
            "field", "$1", "key", "cacheguard_filter_([a-z_]+):.*"),
            "filter", "$1", "key", "cacheguard_filter_[a-z_]+:(.*)"))

      # A replica's filters are always suspect, and nothing reads through them.
      - alert: CacheguardFilterSuspect
        expr: |
          redis_script_values{key="cacheguard_filters_suspect"} > 0
            and on (job, instance) redis_instance_info{role="master"}
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A filter has stopped blocking after a restart or failover. Run pbf rebuild.

      - alert: CacheguardFollowerBehind
        expr: |
          redis_script_values{key="cacheguard_followers_behind"} > 0
            and on (job, instance) redis_instance_info{role="master"}
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: A follower is over max-lag-ms behind, so its filter blocks nothing. See its log.

      - alert: CacheguardFollowerAbsent
        expr: |
          redis_script_values{key="cacheguard_followers_behind"} > 0
            and on (job, instance) redis_script_values{key="cacheguard_followers_current"} == 0
            and on (job, instance) redis_instance_info{role="master"}
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No followed filter is current, so old rows stay cached. Check that pbf follow runs.

      - alert: CacheguardUnfilteredReads
        expr: rate(redis_script_values{key="cacheguard_unfiltered"}[5m]) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Reads name a filter that does not exist. It was evicted, deleted or mistyped.

      - alert: CacheguardRowsHidden
        expr: increase(redis_script_values{key="cacheguard_false_negatives"}[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: A filter lacked a real row. See GUARD.LOG, fix the writer, then run pbf rebuild.

      - alert: CacheguardBreakerOpen
        expr: redis_script_values{key="cacheguard_breakers_open"} > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Loads keep failing, so misses are shed. Check the database.

      - alert: CacheguardDatabaseFailing
        expr: redis_script_values{key="cacheguard_filters_failing"} > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Most of a table's loads fail. Check the database; pbf stats names the filter.

      - alert: CacheguardDatabaseSlow
        expr: redis_script_values{key="cacheguard_filters_slow"} > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Loads queue in the database, so some are shed. pbf stats names the filter.

      - alert: CacheguardKeyChurning
        expr: redis_script_values{key="cacheguard_filters_churning"} > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A row changes faster than it can be cached. pbf stats names the key.

      - alert: CacheguardShedding
        expr: cacheguard:answers:share5m{answer="shed"} > 0.01
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over 1% of reads are shed. Check load-rate, max-loads and maxmemory.

      - alert: CacheguardHighPenetration
        expr: |
          cacheguard:answers:share5m{answer="miss"} > 0.2
            and cacheguard:answers:rate5m{answer="miss"} > 10
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Over 20% of reads reach the database. Check the TTLs and evictions.

      - alert: CacheguardFilterNeedsAttention
        expr: |
          (cacheguard:filter{field="has_advice"} > 0)
            and on (job, instance) redis_instance_info{role="master"}
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "GUARD.STATS {{ $labels.filter }} says what to run."
