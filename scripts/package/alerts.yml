# Prometheus alert rules for the output of "gpusensor show --format prometheus". Name this file in rule_files.
groups:
  - name: gpusensor
    rules:
      - alert: GPUDriverDown
        expr: gpusensor_status{status=~"no_driver|driver_mismatch|hung|crashed"} == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} reports {{ $labels.status }}, and offers no GPU"}

      - alert: GPUFailed
        # With the driver down, all cards are failed.
        expr: gpusensor_gpu_state{state="failed"} == 1 unless on (instance) gpusensor_status{status=~"no_driver|driver_mismatch|hung|crashed"} == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} has failed"}

      - alert: GPUReportStale
        expr: time() - gpusensor_reading_timestamp_seconds > 600
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has had no new GPU reading for ten minutes"}

      - alert: GPUUsedOutsideScheduler
        expr: gpusensor_gpu_state{state="busy"} == 1
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} is in use by no job"}

      - alert: GPUXid
        # A code's counter begins with its first event, which increase() alone would miss. The codes left out say nothing of the card.
        expr: |
          increase(gpusensor_gpu_xids_total{xid!~"8|11|13|25|31|32|43|45|68|69|80|106|107|154"}[15m]) > 0
          or (gpusensor_gpu_xids_total{xid!~"8|11|13|25|31|32|43|45|68|69|80|106|107|154"} unless gpusensor_gpu_xids_total offset 15m) and on (instance) gpusensor_cards offset 15m
        labels: {severity: warning}
        annotations: {summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} has raised Xid {{ $labels.xid }}"}

      - alert: GPUUncorrectedMemoryError
        expr: increase(gpusensor_gpu_ecc_errors_total{kind="uncorrected"}[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} has had an uncorrectable memory error"}

      - alert: GPUHot
        expr: gpusensor_gpu_temperature_celsius > 88
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} is at {{ $value }} C"}

      - alert: GPUJobsTurnedAway
        expr: increase(gpusensor_refusals_total[30m]) > 20
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} keeps turning GPU jobs away"}

      - alert: GPUHeldIdle
        expr: gpusensor_gpu_job_idle_seconds > 7200
        labels: {severity: info}
        annotations: {summary: "job {{ $labels.job_id }} of {{ $labels.user }} has left GPU {{ $labels.gpu }} of {{ $labels.instance }} idle for two hours"}
