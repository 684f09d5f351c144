# promtool test rules deploy/prometheus/rules.test.yml
# Series have one sample a minute, unless a test says otherwise.
rule_files: [rules.yml]
evaluation_interval: 30s

tests:
  - name: a 100 ms fault between two 30 s scrapes fires once, however it grows, and then expires
    interval: 30s
    input_series:
      - series: 'gridcls_incident_info{job="gridcls", instance="a", incident="i1", area="north", severity="critical", class="sag", source="elm"}'
        values: _ _ 1 stale
      - series: 'gridcls_incident_info{job="gridcls", instance="a", incident="i1", area="north", severity="critical", class="fault_lg", source="oak"}'
        values: _ _ _ 1x8 stale
      - {series: 'gridcls_incident_sources{job="gridcls", instance="a", incident="i1"}', values: _ _ 2 40x8 stale}
      - series: 'gridcls_incident_residual_voltage_ratio{job="gridcls", instance="a", incident="i1"}'
        values: _ _ 0.4 0.25x8 stale
    alert_rule_test:
      - {eval_time: 30s, alertname: GridIncident, exp_alerts: []}
      - eval_time: 1m
        alertname: GridIncident
        exp_alerts:
          - exp_labels: {job: gridcls, kind: grid, severity: critical, incident: i1, area: north}
            exp_annotations:
              summary: "sag at elm in area north, down to 0.40 pu, seen by 2 source(s)"
              incident_url: ""
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#gridincident
      - eval_time: 2m
        alertname: GridIncident
        exp_alerts:
          - exp_labels: {job: gridcls, kind: grid, severity: critical, incident: i1, area: north}
            exp_annotations:
              summary: "fault_lg at oak in area north, down to 0.25 pu, seen by 40 source(s)"
              incident_url: ""
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#gridincident
      - {eval_time: 11m, alertname: GridIncident, exp_alerts: []}

  - name: an incident in the first scrape after a restart fires, and stays firing through the next restart
    interval: 1m
    input_series:
      - {series: 'up{job="gridcls", instance="a"}', values: 0 0 1 0 0 1}
      - series: 'gridcls_incident_info{job="gridcls", instance="a", incident="i1", area="north", severity="warning", class="swell", source="{{ $value }}"}'
        values: _ _ 1 stale _ 1
    alert_rule_test:
      - {eval_time: 1m, alertname: GridIncident, exp_alerts: []}
      - eval_time: 2m
        alertname: GridIncident
        exp_alerts:
          - exp_labels: {job: gridcls, kind: grid, severity: warning, incident: i1, area: north}
            exp_annotations:
              summary: "swell at {{ $value }} in area north"
              incident_url: ""
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#gridincident
      - eval_time: 4m
        alertname: GridIncident
        exp_alerts:
          - exp_labels: {job: gridcls, kind: grid, severity: warning, incident: i1, area: north}
            exp_annotations:
              summary: "swell at {{ $value }} in area north"
              incident_url: ""
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#gridincident
      - {eval_time: 10m30s, alertname: GridIncident, exp_alerts: []}

  - name: an incident that spreads to a blackout is a second alert, which names it
    interval: 1m
    input_series:
      - series: 'gridcls_incident_info{job="gridcls", instance="a", incident="i1", escalation="1", area="north", severity="critical", class="sag", source="elm"}'
        values: 1x3 stale
      - series: 'gridcls_incident_info{job="gridcls", instance="a", incident="i1", escalation="2", area="north", severity="critical", class="interruption", source="oak"}'
        values: _x4 1x5
    alert_rule_test:
      - eval_time: 5m
        alertname: GridIncident
        exp_alerts:
          - exp_labels: {job: gridcls, kind: grid, severity: critical, incident: i1, escalation: "1", area: north}
            exp_annotations:
              summary: "sag at elm in area north"
              incident_url: ""
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#gridincident
          - exp_labels: {job: gridcls, kind: grid, severity: critical, incident: i1, escalation: "2", area: north}
            exp_annotations:
              summary: "interruption at oak in area north"
              incident_url: ""
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#gridincident

  - name: an alert has the measure, the time and the links, and an acknowledgement lets it expire
    interval: 1m
    input_series:
      - series: 'gridcls_incident_info{job="gridcls", instance="a", incident="i1", escalation="1", area="north", severity="critical", class="underfrequency", source="ash", worst_source="oak", beyond_mute="yew", time="2026-03-01T09:00:00+01:00"}'
        values: 1x3 stale
      - series: 'gridcls_incident_info{job="gridcls", instance="a", incident="i1", escalation="1", area="north", severity="critical", class="underfrequency", source="ash", acknowledged="true"}'
        values: _x4 1x10
      - {series: 'gridcls_incident_frequency_hertz{job="gridcls", instance="a", incident="i1"}', values: 59.3x14}
      - {series: 'gridcls_incident_frequency_change_hertz{job="gridcls", instance="a", incident="i1"}', values: -0.7x14}
      - {series: 'gridcls_incident_mode_hertz{job="gridcls", instance="a", incident="i1"}', values: 0.25x14}
      - {series: 'gridcls_incident_damping_ratio{job="gridcls", instance="a", incident="i1"}', values: -0.012x14}
      - {series: 'gridcls_incident_sources{job="gridcls", instance="a", incident="i1"}', values: 5x14}
      - {series: 'gridcls_web_info{job="gridcls", instance="a", url="https://grid.example"}', values: 1x14 stale}
      - {series: 'gridcls_runbook_info{job="gridcls", instance="a", url="https://wiki.example/runbook"}', values: 1x14 stale}
      - {series: 'up{job="gridcls", instance="a"}', values: 1x14 0x30}
    alert_rule_test:
      - eval_time: 1m
        alertname: GridIncident
        exp_alerts:
          - exp_labels: {job: gridcls, kind: grid, severity: critical, incident: i1, escalation: "1", area: north}
            exp_annotations:
              summary: >-
                underfrequency at ash in area north, 59.30 Hz, moved -0.700 Hz, mode 0.25 Hz, damping -1.2%, seen by 5 source(s),
                worst at oak, beyond the mute at yew, since 2026-03-01T09:00:00+01:00 https://grid.example/incidents/i1
              incident_url: https://grid.example/incidents/i1
              runbook_url: https://wiki.example/runbook#gridincident
      - {eval_time: 9m, alertname: GridIncident, exp_alerts: []}
      - eval_time: 40m
        alertname: MonitorDown
        exp_alerts:
          - exp_labels: {job: gridcls, instance: a, kind: monitor, severity: critical}
            exp_annotations:
              summary: gridcls at a does not answer
              runbook_url: https://wiki.example/runbook#monitordown

  - name: what was found late is one ticket
    interval: 1m
    input_series:
      - {series: 'gridcls_missed_incidents{job="gridcls", instance="a"}', values: 0 0 3x5}
    alert_rule_test:
      - {eval_time: 1m, alertname: GridIncidentsMissed, exp_alerts: []}
      - eval_time: 2m
        alertname: GridIncidentsMissed
        exp_alerts:
          - exp_labels: {job: gridcls, kind: grid, severity: warning}
            exp_annotations:
              summary: "3 critical incident(s) had ended over five minutes before gridcls read them"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#gridincidentsmissed

  - name: a transaction that stays open, and a reference voltage that was wrong
    interval: 1m
    input_series:
      - {series: 'gridcls_transaction_blocked_seconds{job="gridcls", instance="a", partition="in/0", source="elm"}', values: _ 30+60x5}
      - {series: 'gridcls_transaction_blocked_seconds{job="gridcls", instance="a", partition="in/0", source="oak"}', values: _ 30+60x5}
      - {series: 'gridcls_data_problems_total{job="gridcls", instance="a", reason="reference_changed"}', values: 0 0 1x5}
    alert_rule_test:
      - {eval_time: 1m, alertname: InputBlocked, exp_alerts: []}
      - eval_time: 2m
        alertname: InputBlocked
        exp_alerts:
          - exp_labels: {job: gridcls, instance: a, partition: in/0, kind: monitor, severity: critical}
            exp_annotations:
              summary: "An open transaction has held in/0 back for 1m 30s; elm is unseen; oak is unseen"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#inputblocked
      - {eval_time: 1m, alertname: ReferenceChanged, exp_alerts: []}
      - eval_time: 3m
        alertname: ReferenceChanged
        exp_alerts:
          - exp_labels: {job: gridcls, instance: a, reason: reference_changed, kind: data, severity: warning}
            exp_annotations:
              summary: "a has found a source's reference voltage wrong, and replaced it"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#referencechanged

  - name: a dropout is a data alert, and no grid alert
    interval: 1m
    input_series:
      - {series: 'gridcls_source_blind{job="gridcls", instance="a", source="oak", quantity="voltage"}', values: _x5 1x15}
      - {series: 'gridcls_source_silence_seconds{job="gridcls", instance="a", source="elm"}', values: _x5 60+60x15}
      - {series: 'gridcls_samples_total{job="gridcls", instance="a"}', values: 0+1000x20}
      - {series: 'gridcls_data_problems_total{job="gridcls", instance="a", reason="all_zero"}', values: 0x4 100+100x15}
      - {series: 'gridcls_data_problems_total{job="gridcls", instance="a", reason="late"}', values: 0+5x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: SourcesSilent, exp_alerts: []}
      - eval_time: 10m
        alertname: SourcesSilent
        exp_alerts:
          - exp_labels: {job: gridcls, source: elm, kind: data, severity: warning}
            exp_annotations:
              summary: "elm has sent no good data for 6m 0s"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#sourcessilent
      - {eval_time: 9m, alertname: SourceBlind, exp_alerts: []}
      - eval_time: 10m
        alertname: SourceBlind
        exp_alerts:
          - exp_labels: {job: gridcls, source: oak, quantity: voltage, kind: data, severity: warning}
            exp_annotations:
              summary: "oak sends no good voltage, so events there go unseen"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#sourceblind
      - {eval_time: 14m, alertname: BadSamples, exp_alerts: []}
      - eval_time: 16m
        alertname: BadSamples
        exp_alerts:
          - exp_labels: {job: gridcls, reason: all_zero, kind: data, severity: warning}
            exp_annotations:
              summary: "Over 1 % of the samples of gridcls are bad: all_zero"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#badsamples
      - {eval_time: 16m, alertname: GridIncident, exp_alerts: []}

  - name: one stray message is no alert, but a stream of them is
    interval: 1m
    input_series:
      - series: 'gridcls_data_problems_total{job="gridcls", instance="a", reason="undecodable"}'
        values: 0 1x19 2+1x15
    alert_rule_test:
      - {eval_time: 11m, alertname: InputRefused, exp_alerts: []}
      - eval_time: 32m
        alertname: InputRefused
        exp_alerts:
          - exp_labels: {job: gridcls, reason: undecodable, kind: data, severity: warning}
            exp_annotations:
              summary: "gridcls keeps refusing input: undecodable"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#inputrefused

  - name: a source on several partitions
    interval: 1m
    input_series:
      - {series: 'gridcls_split_sources{job="gridcls", instance="a"}', values: 0x10 2x15}
    alert_rule_test:
      - {eval_time: 15m, alertname: SourcesSplit, exp_alerts: []}
      - eval_time: 22m
        alertname: SourcesSplit
        exp_alerts:
          - exp_labels: {job: gridcls, kind: data, severity: warning}
            exp_annotations:
              summary: "Sources of gridcls are spread over partitions, and cannot be windowed"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#sourcessplit

  - name: input lost before the first scrape, and again later
    interval: 1m
    input_series:
      - {series: 'gridcls_data_problems_total{job="gridcls", instance="a", reason="offsets_lost"}', values: 5x39 9x9}
    alert_rule_test:
      - eval_time: 1m
        alertname: InputLost
        exp_alerts:
          - exp_labels: {job: gridcls, instance: a, reason: offsets_lost, kind: data, severity: warning}
            exp_annotations:
              summary: "Kafka deleted input before a read it"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#inputlost
      - {eval_time: 35m, alertname: InputLost, exp_alerts: []}
      - eval_time: 41m
        alertname: InputLost
        exp_alerts:
          - exp_labels: {job: gridcls, instance: a, reason: offsets_lost, kind: data, severity: warning}
            exp_annotations:
              summary: "Kafka deleted input before a read it"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#inputlost

  - name: a restart is no alert, and a death is exactly one
    interval: 1m
    input_series:
      - {series: 'up{job="gridcls", instance="a"}', values: 1 0 1 1 1 0x10}
      - {series: 'gridcls_sources{job="gridcls", instance="a"}', values: 8 stale 8 8 8 stale}
      - {series: 'gridcls_classifying{job="gridcls", instance="a"}', values: 1 stale 0 1 1 stale}
    alert_rule_test:
      - {eval_time: 3m, alertname: MonitorDown, exp_alerts: []}
      - eval_time: 7m
        alertname: MonitorDown
        exp_alerts:
          - exp_labels: {job: gridcls, instance: a, kind: monitor, severity: critical}
            exp_annotations:
              summary: "gridcls at a does not answer"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#monitordown
      - {eval_time: 14m, alertname: HubMissing, exp_alerts: []}
      - {eval_time: 14m, alertname: ClassifyingNothing, exp_alerts: []}

  - name: workers without a hub
    interval: 1m
    input_series:
      - {series: 'up{job="gridcls", instance="a"}', values: 1x20}
      - {series: 'gridcls_sources{job="gridcls", instance="a"}', values: 8x9 stale}
    alert_rule_test:
      - {eval_time: 9m, alertname: HubMissing, exp_alerts: []}
      - eval_time: 15m
        alertname: HubMissing
        exp_alerts:
          - exp_labels: {job: gridcls, kind: monitor, severity: critical}
            exp_annotations:
              summary: "Prometheus sees no hub of gridcls, so no incident can alert"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#hubmissing

  - name: nothing is scraped at all
    interval: 1m
    input_series: []
    alert_rule_test:
      - eval_time: 5m
        alertname: HubMissing
        exp_alerts:
          - exp_labels: {kind: monitor, severity: critical}
            exp_annotations:
              summary: "Prometheus sees no hub of gridcls, so no incident can alert"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#hubmissing

  - name: a loop that stops turning
    interval: 1m
    input_series:
      - {series: 'gridcls_loop_timestamp_seconds{job="gridcls", instance="a"}', values: 0+60x5 300x10}
    alert_rule_test:
      - {eval_time: 7m, alertname: MonitorStuck, exp_alerts: []}
      - eval_time: 9m
        alertname: MonitorStuck
        exp_alerts:
          - exp_labels: {job: gridcls, instance: a, kind: monitor, severity: critical}
            exp_annotations:
              summary: "gridcls at a has stood still for 4m 0s"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#monitorstuck

  - name: a broker restart is no alert, but an outage is
    interval: 1m
    input_series:
      - {series: 'gridcls_broker_up{job="gridcls", instance="a"}', values: 1 0 1 0x5}
    alert_rule_test:
      - {eval_time: 2m, alertname: BrokerUnreachable, exp_alerts: []}
      - eval_time: 5m
        alertname: BrokerUnreachable
        exp_alerts:
          - exp_labels: {job: gridcls, instance: a, kind: monitor, severity: critical}
            exp_annotations:
              summary: "gridcls at a cannot reach Kafka"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#brokerunreachable

  - name: a spare worker is no alert, but all workers idle is
    interval: 1m
    input_series:
      - {series: 'up{job="gridcls", instance="a"}', values: 1x20}
      - {series: 'gridcls_classifying{job="gridcls", instance="a"}', values: 1x9 0x10}
      - {series: 'gridcls_classifying{job="gridcls", instance="spare"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: ClassifyingNothing, exp_alerts: []}
      - eval_time: 13m
        alertname: ClassifyingNothing
        exp_alerts:
          - exp_labels: {job: gridcls, kind: monitor, severity: critical}
            exp_annotations:
              summary: "gridcls is running, but classifies nothing"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#classifyingnothing

  - name: catching up is no alert, but staying behind is
    interval: 1m
    input_series:
      - {series: 'gridcls_lag_seconds{job="gridcls", instance="a"}', values: 900 600 300 0 0 0 90x10}
      - {series: 'gridcls_hub_lag_messages{job="gridcls", instance="hub"}', values: 0x5 20000x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: MonitorBehind, exp_alerts: []}
      - eval_time: 11m
        alertname: MonitorBehind
        exp_alerts:
          - exp_labels: {job: gridcls, instance: a, kind: monitor, severity: critical}
            exp_annotations:
              summary: "gridcls at a is behind its input"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#monitorbehind
          - exp_labels: {job: gridcls, instance: hub, kind: monitor, severity: critical}
            exp_annotations:
              summary: "gridcls at hub is behind its input"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#monitorbehind

  - name: a disk that fills until writes fail
    interval: 1m
    input_series:
      - {series: 'gridcls_disk_cap_bytes{job="gridcls", instance="a"}', values: 2e9x90}
      - {series: 'gridcls_disk_used_bytes{job="gridcls", instance="a"}', values: 1e9x90}
      - {series: 'gridcls_disk_free_bytes{job="gridcls", instance="a"}', values: 5e9x39 5e8x39 0x10}
      - {series: 'gridcls_store_failing{job="gridcls", instance="a"}', values: 0x79 1x10}
    alert_rule_test:
      - {eval_time: 39m, alertname: DiskFilling, exp_alerts: []}
      - eval_time: 70m
        alertname: DiskFilling
        exp_alerts:
          - exp_labels: {job: gridcls, instance: a, kind: monitor, severity: warning}
            exp_annotations:
              summary: "The state folder at a is running out of room"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#diskfilling
      - {eval_time: 79m, alertname: StoreFailing, exp_alerts: []}
      - eval_time: 81m
        alertname: StoreFailing
        exp_alerts:
          - exp_labels: {job: gridcls, instance: a, kind: monitor, severity: critical}
            exp_annotations:
              summary: "gridcls at a cannot write to its store"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#storefailing

  - name: a store that rests at its cap is no alert, but one that outgrows it is
    interval: 1m
    input_series:
      - {series: 'gridcls_disk_cap_bytes{job="gridcls", instance="a"}', values: 2e9x80}
      - {series: 'gridcls_disk_used_bytes{job="gridcls", instance="a"}', values: 2e9x39 3e9x40}
      - {series: 'gridcls_disk_free_bytes{job="gridcls", instance="a"}', values: 9e9x80}
    alert_rule_test:
      - {eval_time: 39m, alertname: DiskFilling, exp_alerts: []}
      - eval_time: 70m
        alertname: DiskFilling
        exp_alerts:
          - exp_labels: {job: gridcls, instance: a, kind: monitor, severity: warning}
            exp_annotations:
              summary: "The state folder at a is running out of room"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#diskfilling

  - name: events that wait for the broker
    interval: 1m
    input_series:
      - {series: 'gridcls_unpublished_events{job="gridcls", instance="a"}', values: 3 0x10 7x15}
    alert_rule_test:
      - {eval_time: 11m, alertname: EventsUnpublished, exp_alerts: []}
      - eval_time: 22m
        alertname: EventsUnpublished
        exp_alerts:
          - exp_labels: {job: gridcls, instance: a, kind: monitor, severity: warning}
            exp_annotations:
              summary: "7 event(s) at a have not reached the events topic"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#eventsunpublished

  - name: a model in trouble
    interval: 1m
    input_series:
      - {series: 'gridcls_model_refused{job="gridcls", instance="a"}', values: 0x19 1x20}
      - {series: 'gridcls_last_fine_tune_failed{job="gridcls", instance="a"}', values: 0x19 1x20}
      - {series: 'gridcls_drifting{job="gridcls", instance="a"}', values: 0x19 1x20}
    alert_rule_test:
      - {eval_time: 19m, alertname: ModelRefused, exp_alerts: []}
      - {eval_time: 19m, alertname: TrainingFailed, exp_alerts: []}
      - {eval_time: 19m, alertname: InputDrifting, exp_alerts: []}
      - eval_time: 22m
        alertname: ModelRefused
        exp_alerts:
          - exp_labels: {job: gridcls, instance: a, kind: monitor, severity: warning}
            exp_annotations:
              summary: "gridcls at a refuses the active model version"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#modelrefused
      - eval_time: 25m
        alertname: TrainingFailed
        exp_alerts:
          - exp_labels: {job: gridcls, instance: a, kind: monitor, severity: warning}
            exp_annotations:
              summary: "The last fine-tune at a crashed"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#trainingfailed
      - eval_time: 35m
        alertname: InputDrifting
        exp_alerts:
          - exp_labels: {job: gridcls, instance: a, kind: monitor, severity: warning}
            exp_annotations:
              summary: "The input of gridcls has moved away from what the model knows: it needs labels"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#inputdrifting

  - name: a favourite expert is no alert, but a sole one is
    interval: 1m
    input_series:
      - series: 'gridcls_expert_weight_total{job="gridcls", instance="a", expert="spectral"}'
        values: 0+80x100 8098+98x100
      - series: 'gridcls_expert_weight_total{job="gridcls", instance="a", expert="trend"}'
        values: 0+20x100 2002+2x100
    alert_rule_test:
      - {eval_time: 100m, alertname: ExpertCollapse, exp_alerts: []}
      - eval_time: 200m
        alertname: ExpertCollapse
        exp_alerts:
          - exp_labels: {job: gridcls, expert: spectral, kind: monitor, severity: warning}
            exp_annotations:
              summary: "The spectral expert of gridcls takes 98% of the gate's weight"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#expertcollapse

  - name: a bridge alerts when its device stays silent, and not for a reconnection
    interval: 1m
    input_series:
      - {series: 'gridcls_bridge_silence_seconds{job="gridcls", device="elm"}', values: 0 70 0 0+60x5}
    alert_rule_test:
      - {eval_time: 4m, alertname: BridgeSilent, exp_alerts: []}
      - eval_time: 7m
        alertname: BridgeSilent
        exp_alerts:
          - exp_labels: {job: gridcls, device: elm, kind: data, severity: warning}
            exp_annotations:
              summary: "The bridge has had no good frame from elm for 4m 0s"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#bridgesilent

  - name: a bridge alerts when it drops many frames, and not for a few
    interval: 1m
    input_series:
      - {series: 'gridcls_bridge_frames_total{job="gridcls", device="elm"}', values: 0+1800x12}
      - {series: 'gridcls_bridge_dropped_frames_total{job="gridcls", device="elm", reason="bad_checksum"}', values: 0+3x12}
      - {series: 'gridcls_bridge_dropped_frames_total{job="gridcls", device="elm", reason="buffer_full"}', values: 0x7 0+1800x4}
    alert_rule_test:
      - {eval_time: 8m, alertname: BridgeDroppingFrames, exp_alerts: []}
      - eval_time: 12m
        alertname: BridgeDroppingFrames
        exp_alerts:
          - exp_labels: {job: gridcls, device: elm, reason: buffer_full, kind: data, severity: warning}
            exp_annotations:
              summary: "The bridge drops over 1 % of the frames of elm: buffer_full"
              runbook_url: http://127.0.0.1:9480/docs/runbook.md#bridgedroppingframes
