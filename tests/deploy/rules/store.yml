rule_files: [../../../deploy/prometheus/alerts.yml]

tests:
  - name: an outage fires, and one failed check does not
    interval: 1m
    input_series:
      - series: tallybit_redis_up{job="j", instance="a"}
        values: 1 0 1 1 0 0 1
    alert_rule_test:
      - { eval_time: 1m, alertname: TallybitRedisDown, exp_alerts: [] }
      - { eval_time: 2m, alertname: TallybitRedisDown, exp_alerts: [] }
      - eval_time: 5m
        alertname: TallybitRedisDown
        exp_alerts:
          - exp_labels: { severity: critical, job: j, instance: a }
            exp_annotations:
              summary: a cannot reach Redis, or Redis cannot write to its disk
              runbook: docs/runbooks.md#tallybitredisdown
              runbook_url: http://localhost:8080/_/console/#/runbooks/tallybitredisdown
              console_url: http://localhost:8080/_/console/#/
      - { eval_time: 6m, alertname: TallybitRedisDown, exp_alerts: [] }

  - name: memory that stays high fires, and a peak does not
    interval: 1m
    input_series:
      - series: tallybit_redis_memory_used_ratio{job="j", instance="a"}
        values: 0.9 0.9 0.8x7 0.9x6
    alert_rule_test:
      - { eval_time: 1m, alertname: TallybitRedisMemoryHigh, exp_alerts: [] }
      - { eval_time: 9m, alertname: TallybitRedisMemoryHigh, exp_alerts: [] }
      - eval_time: 15m
        alertname: TallybitRedisMemoryHigh
        exp_alerts:
          - exp_labels: { severity: warning, job: j }
            exp_annotations:
              summary: Redis uses 90% of maxmemory
              runbook: docs/runbooks.md#tallybitredismemoryhigh
              runbook_url: http://localhost:8080/_/console/#/runbooks/tallybitredismemoryhigh
              console_url: http://localhost:8080/_/console/#/

  - name: a write refused for memory fires, and other failures do not
    interval: 1m
    input_series:
      - series: tallybit_redis_failures_total{job="j", instance="a", cause="full"}
        values: 0x4 1x9
      - series: tallybit_redis_failures_total{job="j", instance="a", cause="timeout"}
        values: 0+1x14
    alert_rule_test:
      - { eval_time: 4m, alertname: TallybitRedisFull, exp_alerts: [] }
      - eval_time: 5m
        alertname: TallybitRedisFull
        exp_alerts:
          - exp_labels: { severity: critical, job: j }
            exp_annotations:
              summary: Redis is full, and refuses writes
              runbook: docs/runbooks.md#tallybitredisfull
              runbook_url: http://localhost:8080/_/console/#/runbooks/tallybitredisfull
              console_url: http://localhost:8080/_/console/#/
      - { eval_time: 12m, alertname: TallybitRedisFull, exp_alerts: [] }

  - name: an eviction policy fires at once
    interval: 1m
    input_series:
      - series: tallybit_redis_evicting{job="j", instance="a"}
        values: 0 1 0
      # An instance that cannot read the policy neither fires the alert nor hides another's.
      - series: tallybit_redis_evicting{job="j", instance="b"}
        values: NaN NaN NaN
    alert_rule_test:
      - { eval_time: 0m, alertname: TallybitRedisEvicting, exp_alerts: [] }
      - eval_time: 1m
        alertname: TallybitRedisEvicting
        exp_alerts:
          - exp_labels: { severity: critical, job: j }
            exp_annotations:
              summary: Redis may evict keys, which zeroes counters and limits
              runbook: docs/runbooks.md#tallybitredisevicting
              runbook_url: http://localhost:8080/_/console/#/runbooks/tallybitredisevicting
              console_url: http://localhost:8080/_/console/#/
      - { eval_time: 2m, alertname: TallybitRedisEvicting, exp_alerts: [] }

  - name: one unreadable record fires
    interval: 1m
    input_series:
      - series: tallybit_unreadable_records_total{job="j", instance="a", layout="posts/stats"}
        values: 0x19 1x20
    alert_rule_test:
      - { eval_time: 19m, alertname: TallybitUnreadableRecords, exp_alerts: [] }
      - eval_time: 20m
        alertname: TallybitUnreadableRecords
        exp_alerts:
          - exp_labels: { severity: warning, job: j, layout: posts/stats }
            exp_annotations:
              summary: A key of posts/stats holds foreign or damaged bytes
              runbook: docs/runbooks.md#tallybitunreadablerecords
              runbook_url: http://localhost:8080/_/console/#/runbooks/tallybitunreadablerecords
              console_url: http://localhost:8080/_/console/#/layouts/posts/stats
      - { eval_time: 36m, alertname: TallybitUnreadableRecords, exp_alerts: [] }

  - name: a journal that stays behind fires, and a short lag does not
    interval: 1m
    input_series:
      - series: tallybit_journal_oldest_entry_seconds{job="j", instance="a", layout="posts/stats"}
        values: 0 30 0 0.4 20 80 140 0
      - series: tallybit_journal_oldest_entry_seconds{job="j", instance="b", layout="posts/stats"}
        values: 0x7
    alert_rule_test:
      - { eval_time: 5m, alertname: TallybitJournalBehind, exp_alerts: [] }
      - eval_time: 6m
        alertname: TallybitJournalBehind
        exp_alerts:
          - exp_labels: { severity: warning, job: j, layout: posts/stats }
            exp_annotations:
              summary: The top lists, the feed and the parents of posts/stats are behind its writes
              runbook: docs/runbooks.md#tallybitjournalbehind
              runbook_url: http://localhost:8080/_/console/#/runbooks/tallybitjournalbehind
              console_url: http://localhost:8080/_/console/#/layouts/posts/stats
      - { eval_time: 7m, alertname: TallybitJournalBehind, exp_alerts: [] }
