rule_files: [alerts.yaml]
tests:
- name: each fault raises its alert, and a healthy replica raises none
  interval: 1m
  input_series:
  - {series: 'weir_policy_rules{instance="good"}', values: 2x20}
  - {series: 'weir_store_up{instance="good"}', values: 1x20}
  - {series: 'weir_store_up{instance="bad"}', values: 0x20}
  - {series: 'weir_policy_load_failing{instance="good"}', values: 0x20}
  - {series: 'weir_policy_load_failing{instance="bad"}', values: 1x20}
  - {series: 'weir_xds_stream_failing{instance="bad"}', values: 1x20}
  - {series: 'weir_certificate_load_failing{instance="bad"}', values: 1x20}
  - {series: 'weir_state_save_failing{instance="bad"}', values: 1x20}
  - {series: 'weir_evictions_total{instance="good"}', values: 7x20}
  - {series: 'weir_evictions_total{instance="bad"}', values: 0+5x20}
  - {series: 'weir_failed_calls_total{instance="good",reason="rejected"}', values: 7x20}
  - {series: 'weir_failed_calls_total{instance="bad",reason="rejected"}', values: 0+1x20}
  - {series: 'weir_failed_calls_total{instance="good",reason="cancelled"}', values: 0+0.5x20}
  - {series: 'weir_failed_calls_total{instance="bad",reason="cancelled"}', values: 0+5x20}
  - {series: 'weir_failed_connections_total{instance="good",reason="unread"}', values: 7x20}
  - {series: 'weir_failed_connections_total{instance="bad",reason="unread"}', values: 0+1x20}
  - {series: 'weir_controller_silent{instance="good"}', values: 1x20}
  - {series: 'weir_controller_admitted{instance="good"}', values: 0x20}
  - {series: 'weir_controller_silent{instance="bad"}', values: 1x20}
  - {series: 'weir_controller_admitted{instance="bad"}', values: 50x20}
  - {series: 'weir_call_duration_seconds_bucket{instance="good",protocol="grpc",le="0.02"}', values: 0+100x20}
  - {series: 'weir_call_duration_seconds_bucket{instance="good",protocol="grpc",le="+Inf"}', values: 0+100x20}
  - {series: 'weir_call_duration_seconds_bucket{instance="bad",protocol="grpc",le="0.02"}', values: 0+95x20}
  - {series: 'weir_call_duration_seconds_bucket{instance="bad",protocol="grpc",le="0.05"}', values: 0+100x20}
  - {series: 'weir_call_duration_seconds_bucket{instance="bad",protocol="grpc",le="+Inf"}', values: 0+100x20}
  promql_expr_test:
  - expr: count by (instance) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples: [{labels: '{instance="bad"}', value: 11}]
- name: shedding raises an alert only while it does not help
  interval: 1m
  input_series:
  - {series: 'weir_controller_demand{controller="slow"}', values: 100x20}
  - {series: 'weir_controller_admitted{controller="slow"}', values: 10x20}
  - {series: 'weir_controller_signal{controller="slow"}', values: 0.5x20}
  - {series: 'weir_controller_target{controller="slow"}', values: 0.2x20}
  - {series: 'weir_controller_demand{controller="at-target"}', values: 100x20}
  - {series: 'weir_controller_admitted{controller="at-target"}', values: 50x20}
  - {series: 'weir_controller_signal{controller="at-target"}', values: 0.25 0.25 0.15 0.25 0.25 0.15 0.25 0.25 0.15 0.25 0.25 0.15 0.25 0.25 0.15 0.25 0.25 0.15 0.25 0.25 0.15}
  - {series: 'weir_controller_target{controller="at-target"}', values: 0.2x20}
  - {series: 'weir_controller_demand{controller="slow-but-admitting"}', values: 100x20}
  - {series: 'weir_controller_admitted{controller="slow-but-admitting"}', values: 100x20}
  - {series: 'weir_controller_signal{controller="slow-but-admitting"}', values: 0.5x20}
  - {series: 'weir_controller_target{controller="slow-but-admitting"}', values: 0.2x20}
  - {series: 'weir_controller_demand{controller="recovered"}', values: 100x20}
  - {series: 'weir_controller_admitted{controller="recovered"}', values: 10x20}
  - {series: 'weir_controller_signal{controller="recovered"}', values: 0.5x8 0.1x11}
  - {series: 'weir_controller_target{controller="recovered"}', values: 0.2x20}
  - {series: 'weir_controller_demand{controller="abandoned"}', values: 100x20}
  - {series: 'weir_controller_admitted{controller="abandoned"}', values: 50x20}
  - {series: 'weir_controller_abandoned_ratio{controller="abandoned"}', values: 0.4x20}
  - {series: 'weir_controller_failed_ratio{controller="abandoned"}', values: 0x20}
  - {series: 'weir_controller_demand{controller="failing"}', values: 100x20}
  - {series: 'weir_controller_admitted{controller="failing"}', values: 50x20}
  - {series: 'weir_controller_abandoned_ratio{controller="failing"}', values: 0x20}
  - {series: 'weir_controller_failed_ratio{controller="failing"}', values: 0.4x20}
  - {series: 'weir_controller_demand{controller="protected"}', values: 100x20}
  - {series: 'weir_controller_admitted{controller="protected"}', values: 30x20}
  - {series: 'weir_controller_abandoned_ratio{controller="protected"}', values: 0.01x20}
  - {series: 'weir_controller_failed_ratio{controller="protected"}', values: 0.01x20}
  - {series: 'weir_controller_target{controller="protected"}', values: 0.2x20}
  - {series: 'weir_controller_demand{controller="failing-but-admitting"}', values: 100x20}
  - {series: 'weir_controller_admitted{controller="failing-but-admitting"}', values: 100x20}
  - {series: 'weir_controller_abandoned_ratio{controller="failing-but-admitting"}', values: 0x20}
  - {series: 'weir_controller_failed_ratio{controller="failing-but-admitting"}', values: 0.4x20}
  promql_expr_test:
  - expr: count by (controller) (ALERTS{alertname="WeirSheddingDoesNotHelp", alertstate="firing"})
    eval_time: 15m
    exp_samples:
    - {labels: '{controller="slow"}', value: 1}
    - {labels: '{controller="abandoned"}', value: 1}
    - {labels: '{controller="failing"}', value: 1}
- name: no replica at all
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 6m
    exp_samples: [{labels: '{alertname="WeirAbsent"}', value: 1}]
