# A value is one minute's scrape. `_` is a minute without one, and `0x9` is ten zeros.
rule_files: [../../../deploy/prometheus/alerts.yml]

tests:
  - name: one lost increment fires at once, and for fifteen minutes
    interval: 1m
    input_series:
      - series: &likes tallybit_saturations_total{job="j", instance="a", layout="posts/stats", field="likes", bound="max"}
        values: 0x19 1x30
    alert_rule_test:
      - { eval_time: 19m, alertname: TallybitCounterCapped, exp_alerts: [] }
      - eval_time: 20m
        alertname: TallybitCounterCapped
        exp_alerts: &capped
          - exp_labels: { severity: critical, job: j, layout: posts/stats, field: likes, bound: max }
            exp_annotations:
              summary: posts/stats likes lost a change at its max
              runbook: docs/runbooks.md#tallybitcountercapped
              runbook_url: http://localhost:8080/_/console/#/runbooks/tallybitcountercapped
              console_url: http://localhost:8080/_/console/#/layouts/posts/stats
      - { eval_time: 20m, alertname: TallybitOverflowRejections, exp_alerts: [] }
      - { eval_time: 33m, alertname: TallybitCounterCapped, exp_alerts: *capped }
      - { eval_time: 36m, alertname: TallybitCounterCapped, exp_alerts: [] }

  - name: a loss before the first scrape fires, and outlives its instance
    interval: 1m
    input_series:
      - { series: *likes, values: _x5 1 stale }
    alert_rule_test:
      - { eval_time: 5m, alertname: TallybitCounterCapped, exp_alerts: *capped }
      - { eval_time: 15m, alertname: TallybitCounterCapped, exp_alerts: *capped }

  - name: a loss during a long gap between scrapes fires
    interval: 1m
    input_series:
      - { series: *likes, values: 0x9 _x30 1x5 }
    alert_rule_test:
      - { eval_time: 40m, alertname: TallybitCounterCapped, exp_alerts: *capped }

  - name: a failed scrape does not bring an old loss back
    interval: 1m
    input_series:
      - { series: *likes, values: 1x29 stale 1x30 }
    alert_rule_test:
      - { eval_time: 31m, alertname: TallybitCounterCapped, exp_alerts: [] }
      - { eval_time: 45m, alertname: TallybitCounterCapped, exp_alerts: [] }

  - name: a loss just after a restart fires, though the count is what it was before
    interval: 1m
    input_series:
      - { series: *likes, values: 1x40 }
      - series: &refusals tallybit_overflow_rejections_total{job="j", instance="a", layout="posts/stats", field="tips", bound="max"}
        values: 1x40
      - &restart_at_30m
        series: tallybit_redis_round_trip_seconds_count{job="j", instance="a"}
        values: 0+180x29 20+180x10
    alert_rule_test:
      - { eval_time: 29m, alertname: TallybitCounterCapped, exp_alerts: [] }
      - { eval_time: 30m, alertname: TallybitCounterCapped, exp_alerts: *capped }
      - { eval_time: 29m, alertname: TallybitOverflowRejections, exp_alerts: [] }
      - eval_time: 30m
        alertname: TallybitOverflowRejections
        exp_alerts: &rejected
          - exp_labels: { severity: warning, job: j, layout: posts/stats, field: tips, bound: max }
            exp_annotations:
              summary: posts/stats tips refused a write at its max
              runbook: docs/runbooks.md#tallybitoverflowrejections
              runbook_url: http://localhost:8080/_/console/#/runbooks/tallybitoverflowrejections
              console_url: http://localhost:8080/_/console/#/layouts/posts/stats

  - name: a restart alone is silent
    interval: 1m
    input_series:
      - { series: *likes, values: 7x29 0x10 }
      - *restart_at_30m
    alert_rule_test:
      - { eval_time: 30m, alertname: TallybitCounterCapped, exp_alerts: [] }
      - { eval_time: 35m, alertname: TallybitCounterCapped, exp_alerts: [] }

  - name: several instances raise one alert
    interval: 1m
    input_series:
      - { series: *likes, values: 0 1 2 }
      - series: tallybit_saturations_total{job="j", instance="b", layout="posts/stats", field="likes", bound="max"}
        values: 0 5 9
    alert_rule_test:
      - { eval_time: 2m, alertname: TallybitCounterCapped, exp_alerts: *capped }

  - name: a refusal, a value near the cap and a capped slice each fire their own alert
    interval: 1m
    input_series:
      - { series: *refusals, values: 0x19 1x20 }
      - series: &near tallybit_near_cap_writes_total{job="j", instance="a", layout="posts/stats", field="likes"}
        values: 0x19 1x20
      - series: &slices tallybit_slice_saturations_total{job="j", instance="a", layout="posts/stats", field="likes"}
        values: 0x19 1x20
    alert_rule_test:
      - { eval_time: 19m, alertname: TallybitOverflowRejections, exp_alerts: [] }
      - { eval_time: 19m, alertname: TallybitCounterNearCap, exp_alerts: [] }
      - { eval_time: 19m, alertname: TallybitDaySliceCapped, exp_alerts: [] }
      - { eval_time: 20m, alertname: TallybitCounterCapped, exp_alerts: [] }
      - { eval_time: 20m, alertname: TallybitOverflowRejections, exp_alerts: *rejected }
      - eval_time: 20m
        alertname: TallybitCounterNearCap
        exp_alerts: &near_cap
          - exp_labels: { severity: warning, job: j, layout: posts/stats, field: likes }
            exp_annotations:
              summary: posts/stats likes has reached 80% of its max
              runbook: docs/runbooks.md#tallybitcounternearcap
              runbook_url: http://localhost:8080/_/console/#/runbooks/tallybitcounternearcap
              console_url: http://localhost:8080/_/console/#/layouts/posts/stats
      - eval_time: 20m
        alertname: TallybitDaySliceCapped
        exp_alerts: &slice_capped
          - exp_labels: { severity: warning, job: j, layout: posts/stats, field: likes }
            exp_annotations:
              summary: The history of posts/stats likes lost a change
              runbook: docs/runbooks.md#tallybitdayslicecapped
              runbook_url: http://localhost:8080/_/console/#/runbooks/tallybitdayslicecapped
              console_url: http://localhost:8080/_/console/#/layouts/posts/stats
      - { eval_time: 36m, alertname: TallybitOverflowRejections, exp_alerts: [] }
      - { eval_time: 36m, alertname: TallybitCounterNearCap, exp_alerts: [] }
      - { eval_time: 36m, alertname: TallybitDaySliceCapped, exp_alerts: [] }

  - name: those three also fire for an event before the first scrape
    interval: 1m
    input_series:
      - { series: *refusals, values: "1" }
      - { series: *near, values: "1" }
      - { series: *slices, values: "1" }
    alert_rule_test:
      - { eval_time: 0m, alertname: TallybitOverflowRejections, exp_alerts: *rejected }
      - { eval_time: 0m, alertname: TallybitCounterNearCap, exp_alerts: *near_cap }
      - { eval_time: 0m, alertname: TallybitDaySliceCapped, exp_alerts: *slice_capped }

  - name: a field with alert = false is silent, also once it is dropped or its instance has gone
    interval: 1m
    input_series:
      - { series: *likes, values: 0+1x4 stale }
      - { series: *refusals, values: 0+1x4 stale }
      - { series: *near, values: 0+1x4 stale }
      - { series: *slices, values: 0+1x4 stale }
      - series: &quiet tallybit_field_info{job="j", instance="a", layout="posts/stats", field="likes", alert="false"}
        values: 1 1 1 0 0 stale
      - series: tallybit_field_info{job="j", instance="a", layout="posts/stats", field="tips", alert="false"}
        values: 1x4 stale
    alert_rule_test:
      - { eval_time: 2m, alertname: TallybitCounterCapped, exp_alerts: [] }
      - { eval_time: 2m, alertname: TallybitOverflowRejections, exp_alerts: [] }
      - { eval_time: 2m, alertname: TallybitCounterNearCap, exp_alerts: [] }
      - { eval_time: 2m, alertname: TallybitDaySliceCapped, exp_alerts: [] }
      - { eval_time: 4m, alertname: TallybitCounterCapped, exp_alerts: [] }
      - { eval_time: 12m, alertname: TallybitCounterCapped, exp_alerts: [] }
      - { eval_time: 12m, alertname: TallybitOverflowRejections, exp_alerts: [] }

  - name: a field alerts as its latest version says
    interval: 1m
    input_series:
      - { series: *likes, values: 0+1x8 }
      - { series: *quiet, values: 1 1 1 0 0 0 1 1 1 }
      - series: tallybit_field_info{job="j", instance="a", layout="posts/stats", field="likes", alert="true"}
        values: _ _ _ 1 1 1 0 0 0
    alert_rule_test:
      - { eval_time: 2m, alertname: TallybitCounterCapped, exp_alerts: [] }
      - { eval_time: 3m, alertname: TallybitCounterCapped, exp_alerts: *capped }
      - { eval_time: 6m, alertname: TallybitCounterCapped, exp_alerts: [] }

  - name: a bound of 0 is no cap, and neither is a min of unknown value
    interval: 1m
    input_series:
      - { series: *likes, values: 0 1 stale }
      - series: tallybit_field_bound{job="j", instance="a", layout="posts/stats", field="likes", bound="max"}
        values: 0 0 stale
      - series: &floor_hits tallybit_saturations_total{job="j", instance="a", layout="posts/stats", field="score", bound="min"}
        values: 0 1 stale
      - series: &floor tallybit_field_bound{job="j", instance="a", layout="posts/stats", field="score", bound="min"}
        values: 0 0 stale
      - series: tallybit_overflow_rejections_total{job="j", instance="a", layout="posts/stats", field="tips", bound="min"}
        values: 0 1 stale
    alert_rule_test:
      - { eval_time: 1m, alertname: TallybitCounterCapped, exp_alerts: [] }
      - { eval_time: 1m, alertname: TallybitOverflowRejections, exp_alerts: [] }
      - { eval_time: 10m, alertname: TallybitCounterCapped, exp_alerts: [] }

  - name: a min below 0 is a cap
    interval: 1m
    input_series:
      - { series: *floor_hits, values: 0 1 }
      - { series: *floor, values: -128 -128 }
    alert_rule_test:
      - eval_time: 1m
        alertname: TallybitCounterCapped
        exp_alerts:
          - exp_labels: { severity: critical, job: j, layout: posts/stats, field: score, bound: min }
            exp_annotations:
              summary: posts/stats score lost a change at its min
              runbook: docs/runbooks.md#tallybitcountercapped
              runbook_url: http://localhost:8080/_/console/#/runbooks/tallybitcountercapped
              console_url: http://localhost:8080/_/console/#/layouts/posts/stats
