# For "promtool test rules". On the host "bad" each rule has cause to fire, and on "good" each just has not.
rule_files: [../scripts/package/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'gpusensor_cards{instance="bad"}', values: 8x60}
      - {series: 'gpusensor_status{instance="down",status="hung"}', values: 0x9 1x50}
      - {series: 'gpusensor_status{instance="good",status="hung"}', values: 0x36 1x2 0x20}
      - {series: 'gpusensor_status{instance="bad",status="degraded"}', values: 1x60}
      - {series: 'gpusensor_gpu_state{instance="down",gpu="0",state="failed"}', values: 0x9 1x50}
      - {series: 'gpusensor_gpu_state{instance="bad",gpu="3",state="failed"}', values: 1x60}
      - {series: 'gpusensor_gpu_state{instance="bad",gpu="1",state="busy"}', values: 1x60}
      - {series: 'gpusensor_gpu_state{instance="good",gpu="1",state="busy"}', values: 0x20 1x40}
      - {series: 'gpusensor_reading_timestamp_seconds{instance="bad"}', values: 0x60}
      - {series: 'gpusensor_reading_timestamp_seconds{instance="good"}', values: 0+60x60}
      - {series: 'gpusensor_gpu_xids_total{instance="bad",gpu="3",xid="79"}', values: _x35 1x25}
      - {series: 'gpusensor_gpu_xids_total{instance="bad",gpu="4",xid="94"}', values: 1x35 2x25}
      - {series: 'gpusensor_gpu_xids_total{instance="bad",gpu="5",xid="94"}', values: 1x60}
      - {series: 'gpusensor_gpu_xids_total{instance="bad",gpu="5",xid="31"}', values: 0+1x60}
      - {series: 'gpusensor_gpu_xids_total{instance="new",gpu="0",xid="94"}', values: _x35 1x25}
      - {series: 'gpusensor_gpu_ecc_errors_total{instance="bad",gpu="4",kind="uncorrected"}', values: 0x35 1x25}
      - {series: 'gpusensor_gpu_ecc_errors_total{instance="good",gpu="4",kind="corrected"}', values: 0+1x60}
      - {series: 'gpusensor_gpu_temperature_celsius{instance="bad",gpu="2"}', values: 91x60}
      - {series: 'gpusensor_gpu_temperature_celsius{instance="good",gpu="2"}', values: 70x35 91x25}
      - {series: 'gpusensor_refusals_total{instance="bad"}', values: 0+1x60}
      - {series: 'gpusensor_refusals_total{instance="good"}', values: 500x30 0x30}
      - {series: 'gpusensor_gpu_job_idle_seconds{instance="bad",gpu="6",job_id="12.1",user="user1"}', values: 7000+60x60}
      - {series: 'gpusensor_gpu_job_idle_seconds{instance="good",gpu="6",job_id="13.1",user="user2"}', values: 1800+60x60}
    alert_rule_test:
      - eval_time: 40m
        alertname: GPUDriverDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: down, status: hung}
            exp_annotations: {summary: "down reports hung, and offers no GPU"}
      - eval_time: 40m
        alertname: GPUFailed
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, gpu: "3", state: failed}
            exp_annotations: {summary: GPU 3 of bad has failed}
      - eval_time: 40m
        alertname: GPUReportStale
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: bad has had no new GPU reading for ten minutes}
      - eval_time: 40m
        alertname: GPUUsedOutsideScheduler
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, gpu: "1", state: busy}
            exp_annotations: {summary: GPU 1 of bad is in use by no job}
      - eval_time: 40m
        alertname: GPUXid
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, gpu: "3", xid: "79"}
            exp_annotations: {summary: GPU 3 of bad has raised Xid 79}
          - exp_labels: {severity: warning, instance: bad, gpu: "4", xid: "94"}
            exp_annotations: {summary: GPU 4 of bad has raised Xid 94}
      - {eval_time: 55m, alertname: GPUXid, exp_alerts: []}
      - eval_time: 40m
        alertname: GPUUncorrectedMemoryError
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, gpu: "4", kind: uncorrected}
            exp_annotations: {summary: GPU 4 of bad has had an uncorrectable memory error}
      - eval_time: 40m
        alertname: GPUHot
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, gpu: "2"}
            exp_annotations: {summary: GPU 2 of bad is at 91 C}
      - eval_time: 40m
        alertname: GPUJobsTurnedAway
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: bad keeps turning GPU jobs away}
      - eval_time: 40m
        alertname: GPUHeldIdle
        exp_alerts:
          - exp_labels: {severity: info, instance: bad, gpu: "6", job_id: "12.1", user: user1}
            exp_annotations: {summary: job 12.1 of user1 has left GPU 6 of bad idle for two hours}
