rule_files: [../../../deploy/prometheus/alerts.yml]

tests:
  - name: an instance that stays down fires, and another program's target does not
    interval: 1m
    input_series:
      - series: up{job="j", instance="a"}
        values: 1 0 1 1 0x20
      - series: tallybit_config_valid{job="j", instance="a"}
        values: 1 stale 1 1 stale
      - series: up{job="other", instance="b"}
        values: 0x24
    alert_rule_test:
      - { eval_time: 1m, alertname: TallybitDown, exp_alerts: [] }
      - { eval_time: 3m, alertname: TallybitDown, exp_alerts: [] }
      - eval_time: 20m
        alertname: TallybitDown
        exp_alerts:
          - exp_labels: { severity: critical, job: j, instance: a }
            exp_annotations:
              summary: a does not answer
              runbook: docs/runbooks.md#tallybitdown
              runbook_url: http://localhost:8080/_/console/#/runbooks/tallybitdown
              console_url: http://localhost:8080/_/console/#/

  - name: the loss of the last instance fires
    interval: 1m
    input_series:
      - series: tallybit_config_valid{job="j", instance="a"}
        values: 1x9 stale
    alert_rule_test:
      - { eval_time: 9m, alertname: TallybitAbsent, exp_alerts: [] }
      - { eval_time: 12m, alertname: TallybitAbsent, exp_alerts: [] }
      - eval_time: 15m
        alertname: TallybitAbsent
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Prometheus sees no instance of tallybit
              runbook: docs/runbooks.md#tallybitabsent
              runbook_url: http://localhost:8080/_/console/#/runbooks/tallybitabsent
              console_url: http://localhost:8080/_/console/#/

  - name: server errors fire however many probes succeed, and refusals do not
    interval: 1m
    input_series:
      - series: tallybit_http_requests_total{job="j", instance="a", route="gate", status="200"}
        values: 0+45x30
      - series: tallybit_http_requests_total{job="j", instance="a", route="gate", status="429"}
        values: 0+45x30
      - series: tallybit_http_requests_total{job="j", instance="a", route="gate", status="503"}
        values: 0x14 10+10x15
      - series: tallybit_http_requests_total{job="j", instance="a", route="healthz", status="200"}
        values: 0+9000x30
    alert_rule_test:
      - { eval_time: 14m, alertname: TallybitErrors, exp_alerts: [] }
      - { eval_time: 16m, alertname: TallybitErrors, exp_alerts: [] }
      - eval_time: 25m
        alertname: TallybitErrors
        exp_alerts:
          - exp_labels: { severity: critical, job: j }
            exp_annotations:
              summary: 10% of requests fail
              runbook: docs/runbooks.md#tallybiterrors
              runbook_url: http://localhost:8080/_/console/#/runbooks/tallybiterrors
              console_url: http://localhost:8080/_/console/#/

  - name: one 504 fires, and a 503 does not
    interval: 1m
    input_series:
      - series: tallybit_http_requests_total{job="j", instance="a", route="gate", status="504"}
        values: 0x4 1x9
      - series: tallybit_http_requests_total{job="j", instance="a", route="gate", status="503"}
        values: 0+1x14
    alert_rule_test:
      - { eval_time: 4m, alertname: TallybitOutcomeUnknown, exp_alerts: [] }
      - eval_time: 5m
        alertname: TallybitOutcomeUnknown
        exp_alerts:
          - exp_labels: { severity: warning, job: j }
            exp_annotations:
              summary: Some callers were not told whether their write happened
              runbook: docs/runbooks.md#tallybitoutcomeunknown
              runbook_url: http://localhost:8080/_/console/#/runbooks/tallybitoutcomeunknown
              console_url: http://localhost:8080/_/console/#/
      - { eval_time: 12m, alertname: TallybitOutcomeUnknown, exp_alerts: [] }

  - name: a full queue fires, and other failures do not
    interval: 1m
    input_series:
      - series: tallybit_redis_failures_total{job="j", instance="a", cause="overloaded"}
        values: 0x4 1x9
      - series: tallybit_redis_failures_total{job="j", instance="a", cause="timeout"}
        values: 0+1x14
    alert_rule_test:
      - { eval_time: 4m, alertname: TallybitOverloaded, exp_alerts: [] }
      - eval_time: 5m
        alertname: TallybitOverloaded
        exp_alerts:
          - exp_labels: { severity: warning, job: j, instance: a }
            exp_annotations:
              summary: a refuses requests, because its queue for Redis is full
              runbook: docs/runbooks.md#tallybitoverloaded
              runbook_url: http://localhost:8080/_/console/#/runbooks/tallybitoverloaded
              console_url: http://localhost:8080/_/console/#/
      - { eval_time: 12m, alertname: TallybitOverloaded, exp_alerts: [] }

  - name: lasting slowness fires, and long queries do not
    interval: 1m
    input_series:
      - series: tallybit_http_request_duration_seconds_bucket{job="j", instance="a", route="gate", le="0.25"}
        values: 0+100x14 1490+90x15
      - series: tallybit_http_request_duration_seconds_bucket{job="j", instance="a", route="gate", le="1"}
        values: 0+100x30
      - series: tallybit_http_request_duration_seconds_bucket{job="j", instance="a", route="gate", le="+Inf"}
        values: 0+100x30
      - series: tallybit_http_request_duration_seconds_bucket{job="j", instance="a", route="audience_count", le="0.25"}
        values: 0x30
      - series: tallybit_http_request_duration_seconds_bucket{job="j", instance="a", route="audience_count", le="1"}
        values: 0+100x30
      - series: tallybit_http_request_duration_seconds_bucket{job="j", instance="a", route="audience_count", le="+Inf"}
        values: 0+100x30
      - series: tallybit_http_request_duration_seconds_bucket{job="j", instance="a", route="record_batch_history", le="0.25"}
        values: 0x30
      - series: tallybit_http_request_duration_seconds_bucket{job="j", instance="a", route="record_batch_history", le="1"}
        values: 0+100x30
      - series: tallybit_http_request_duration_seconds_bucket{job="j", instance="a", route="record_batch_history", le="+Inf"}
        values: 0+100x30
    alert_rule_test:
      - { eval_time: 14m, alertname: TallybitSlow, exp_alerts: [] }
      - { eval_time: 20m, alertname: TallybitSlow, exp_alerts: [] }
      - eval_time: 28m
        alertname: TallybitSlow
        exp_alerts:
          - exp_labels: { severity: warning, job: j }
            exp_annotations:
              summary: More than 1% of requests take over 250 ms
              runbook: docs/runbooks.md#tallybitslow
              runbook_url: http://localhost:8080/_/console/#/runbooks/tallybitslow
              console_url: http://localhost:8080/_/console/#/

  - name: a hit let through uncounted fires, and a denied one does not
    interval: 1m
    input_series:
      - series: tallybit_ratelimit_decisions_total{job="j", instance="a", policy="login", decision="degraded"}
        values: 0x4 1x9
      - series: tallybit_ratelimit_decisions_total{job="j", instance="a", policy="login", decision="denied"}
        values: 0+1x14
    alert_rule_test:
      - { eval_time: 4m, alertname: TallybitLimitsDegraded, exp_alerts: [] }
      - eval_time: 5m
        alertname: TallybitLimitsDegraded
        exp_alerts:
          - exp_labels: { severity: warning, job: j, policy: login }
            exp_annotations:
              summary: The policy login lets hits through uncounted
              runbook: docs/runbooks.md#tallybitlimitsdegraded
              runbook_url: http://localhost:8080/_/console/#/runbooks/tallybitlimitsdegraded
              console_url: http://localhost:8080/_/console/#/limits
      - { eval_time: 12m, alertname: TallybitLimitsDegraded, exp_alerts: [] }

  - name: a config file that stays bad fires, and one that is soon mended does not
    interval: 1m
    input_series:
      - series: tallybit_config_valid{job="j", instance="a"}
        values: 1 0 1 0 0 0 1
    alert_rule_test:
      - { eval_time: 1m, alertname: TallybitConfigRefused, exp_alerts: [] }
      - { eval_time: 2m, alertname: TallybitConfigRefused, exp_alerts: [] }
      - eval_time: 5m
        alertname: TallybitConfigRefused
        exp_alerts:
          - exp_labels: { severity: warning, job: j, instance: a }
            exp_annotations:
              summary: a refused its config file, and keeps the old one
              runbook: docs/runbooks.md#tallybitconfigrefused
              runbook_url: http://localhost:8080/_/console/#/runbooks/tallybitconfigrefused
              console_url: http://localhost:8080/_/console/#/
      - { eval_time: 6m, alertname: TallybitConfigRefused, exp_alerts: [] }

  - name: the first of Envoy's calls to be refused fires, and a denial or a refusal over HTTP does not
    interval: 1m
    input_series:
      - series: tallybit_http_requests_total{job="j", instance="a", route="envoy_grpc", status="401"}
        values: _x4 1x15
      - series: tallybit_http_requests_total{job="j", instance="a", route="envoy_grpc", status="429"}
        values: 0+10x20
      - series: tallybit_http_requests_total{job="j", instance="a", route="gate", status="403"}
        values: 0+10x20
    alert_rule_test:
      - { eval_time: 3m, alertname: TallybitEnvoyRefused, exp_alerts: [] }
      - eval_time: 5m
        alertname: TallybitEnvoyRefused
        exp_alerts:
          - exp_labels: { severity: critical, job: j, status: "401" }
            exp_annotations:
              summary: Envoy's calls are refused with a 401, so their requests may be unlimited
              runbook: docs/runbooks.md#tallybitenvoyrefused
              runbook_url: http://localhost:8080/_/console/#/runbooks/tallybitenvoyrefused
              console_url: http://localhost:8080/_/console/#/limits
      - { eval_time: 15m, alertname: TallybitEnvoyRefused, exp_alerts: [] }
