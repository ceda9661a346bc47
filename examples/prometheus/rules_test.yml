# promtool test rules rules_test.yml
rule_files: [rules.yml]

tests:
  - name: A healthy primary under a flood, its replica and an idle server raise nothing
    interval: 1m
    input_series:
      - { series: 'redis_instance_info{instance="a",role="master"}', values: 1x60 }
      - { series: 'redis_script_values{instance="a",key="cacheguard_hit"}', values: 0+12000x60 }
      - { series: 'redis_script_values{instance="a",key="cacheguard_miss"}', values: 0+3000x60 }
      - { series: 'redis_script_values{instance="a",key="cacheguard_blocked"}', values: 0+33000x60 }
      - { series: 'redis_script_values{instance="a",key="cacheguard_shed"}', values: 70x60 }
      - { series: 'redis_script_values{instance="a",key="cacheguard_unfiltered"}', values: 5x60 }
      - { series: 'redis_script_values{instance="a",key="cacheguard_false_negatives"}', values: 2x60 }
      - { series: 'redis_script_values{instance="a",key="cacheguard_breakers_open"}', values: 0x60 }
      - { series: 'redis_script_values{instance="a",key="cacheguard_filters_suspect"}', values: 0x60 }
      - { series: 'redis_script_values{instance="a",key="cacheguard_filter_has_advice:users"}', values: 0x60 }
      - { series: 'redis_instance_info{instance="b",role="slave"}', values: 1x60 }
      - { series: 'redis_script_values{instance="b",key="cacheguard_filters_suspect"}', values: 1x60 }
      - { series: 'redis_script_values{instance="b",key="cacheguard_filter_has_advice:users"}', values: 1x60 }
      - { series: 'redis_script_values{instance="b",key="cacheguard_followers_behind"}', values: 1x60 }
      - { series: 'redis_script_values{instance="b",key="cacheguard_followers_current"}', values: 0x60 }
      - { series: 'redis_script_values{instance="c",key="cacheguard_miss"}', values: 9x60 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS[1h])', eval_time: 1h, exp_samples: [] }
      - expr: cacheguard:answers:share5m{answer="miss"}
        eval_time: 30m
        exp_samples: [{ labels: 'cacheguard:answers:share5m{instance="a",answer="miss"}', value: 0.0625 }]

  - name: A promoted replica alerts until its filter is rebuilt
    interval: 1m
    input_series:
      - { series: 'redis_instance_info{instance="b",role="slave"}', values: 1x9 stale }
      - { series: 'redis_instance_info{instance="b",role="master"}', values: _x10 1x20 }
      - { series: 'redis_script_values{instance="b",key="cacheguard_filters_suspect"}', values: 1x19 0x10 }
    alert_rule_test:
      - { alertname: CacheguardFilterSuspect, eval_time: 9m }
      - alertname: CacheguardFilterSuspect
        eval_time: 11m
        exp_alerts:
          - exp_labels: { instance: b, key: cacheguard_filters_suspect, severity: critical }
            exp_annotations:
              summary: A filter has stopped blocking after a restart or failover. Run pbf rebuild.
      - { alertname: CacheguardFilterSuspect, eval_time: 20m }

  - name: Lasting advice alerts with the name of its shard
    interval: 1m
    input_series:
      - { series: 'redis_instance_info{instance="a",role="master"}', values: 1x40 }
      - { series: 'redis_script_values{instance="a",key="cacheguard_filter_has_advice:{users:7}"}', values: 1x40 }
    alert_rule_test:
      - { alertname: CacheguardFilterNeedsAttention, eval_time: 29m }
      - alertname: CacheguardFilterNeedsAttention
        eval_time: 31m
        exp_alerts:
          - exp_labels: { instance: a, filter: "{users:7}", field: has_advice, severity: warning }
            exp_annotations:
              summary: GUARD.STATS {users:7} says what to run.

  - name: A follower is behind while it keeps up some filters, and absent once it keeps up none
    interval: 1m
    input_series:
      - { series: 'redis_instance_info{instance="a",role="master"}', values: 1x30 }
      - { series: 'redis_script_values{instance="a",key="cacheguard_followers_behind"}', values: 1x9 2x9 0x10 }
      - { series: 'redis_script_values{instance="a",key="cacheguard_followers_current"}', values: 1x9 0x9 2x10 }
    promql_expr_test:
      - expr: group by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: [{ labels: '{alertname="CacheguardFollowerBehind"}', value: 1 }]
      - expr: group by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - { labels: '{alertname="CacheguardFollowerBehind"}', value: 1 }
          - { labels: '{alertname="CacheguardFollowerAbsent"}', value: 1 }
      - { expr: ALERTS, eval_time: 21m, exp_samples: [] }
