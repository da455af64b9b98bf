groups:
- name: weir
  rules:
  - alert: WeirAbsent
    expr: absent(weir_policy_rules)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No Weir is being scraped. By default Envoy admits every request without it.
  - alert: WeirStoreDown
    expr: weir_store_up == 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: Redis does not answer, so replicas do not share counters.
  - alert: WeirPolicyRejected
    expr: weir_policy_load_failing == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The latest policy was rejected and is not in force.
  - alert: WeirXdsDown
    expr: weir_xds_stream_failing == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The xDS stream is down, so policy changes do not arrive.
  - alert: WeirCertificateRejected
    expr: weir_certificate_load_failing == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The latest certificates do not load. The old ones stay until they expire.
  - alert: WeirStateNotSaved
    expr: weir_state_save_failing == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The state file cannot be written, so a restart would lose counts.
  - alert: WeirEvicting
    expr: rate(weir_evictions_total[5m]) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Counters in use are being dropped. Raise --max-memory.
  - alert: WeirCallsFailing
    expr: rate(weir_failed_calls_total{reason!="cancelled"}[5m]) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Calls get no decision ({{ $labels.reason }}). Envoy admits the request of a call that fails.
  # Clients that hang up cancel calls too, so a few are normal.
  - alert: WeirCallsCancelled
    expr: >-
      rate(weir_failed_calls_total{reason="cancelled"}[5m]) > ignoring (reason, protocol, le)
      0.01 * rate(weir_call_duration_seconds_bucket{protocol="grpc", le="+Inf"}[5m])
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Callers give up on over 1% of calls. Envoy admits the request when it times out.
  - alert: WeirConnectionsFailing
    expr: rate(weir_failed_connections_total[5m]) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Connections break or have to be closed ({{ $labels.reason }}), and their open calls fail.
  # Drop this one if your limits hold calls on purpose: waiting counts too.
  - alert: WeirSlow
    expr: histogram_quantile(0.99, rate(weir_call_duration_seconds_bucket{protocol="grpc"}[5m])) > 0.02
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Over 1% of calls exceed Envoy's default timeout of 20 ms.
  - alert: WeirControllerSilent
    expr: weir_controller_silent == 1 and weir_controller_admitted > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A controller admits traffic but gets no load reports, or no releases of its leases.
  # A controller that works keeps its reading around the target, and so is below it now and then.
  - alert: WeirSheddingDoesNotHelp
    expr: >-
      avg_over_time(weir_controller_admitted[5m]) < 0.95 * avg_over_time(weir_controller_demand[5m])
      and (
        quantile_over_time(0.1, weir_controller_signal[5m]) > weir_controller_target
        or avg_over_time(weir_controller_abandoned_ratio[5m]) + avg_over_time(weir_controller_failed_ratio[5m]) > 0.1
      )
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The controller {{ $labels.controller }} keeps refusing requests, and its backend is still slow or failing.
