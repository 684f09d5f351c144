# critical goes to the pager, warning to tickets, and info to nobody: it shows only on the dashboards.
# The two URLs are placeholders. Put in your own, or another kind of receiver.

receivers:
  - name: nobody
  - name: pager
    webhook_configs:
      - url: &pager http://127.0.0.1:9095/pager
  - name: tickets
    webhook_configs:
      - url: &tickets http://127.0.0.1:9095/tickets
  # An incident's alert expires whether or not the grid has recovered, so no "resolved" is sent.
  - name: grid-pager
    webhook_configs:
      - url: *pager
        send_resolved: false
  - name: grid-tickets
    webhook_configs:
      - url: *tickets
        send_resolved: false

route:
  receiver: nobody
  # Forty stale sources, or ten dead workers, are one notification.
  group_by: [job, alertname]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: [kind="grid"]
      # An incident that gets more severe, or spreads to a new blackout, is a new page.
      group_by: [job, incident, escalation]
      # Long enough for the other sources' events to arrive and settle the severity.
      group_wait: 20s
      routes:
        - matchers: [severity="critical"]
          receiver: grid-pager
        - matchers: [severity="warning"]
          receiver: grid-tickets
    - matchers: [severity="critical"]
      receiver: pager
      repeat_interval: 4h
    - matchers: [severity="warning"]
      receiver: tickets

# Nothing about the monitor or the data ever silences a grid incident.
inhibit_rules:
  # An incident that has become critical notifies at that severity only.
  - source_matchers: [kind="grid", severity="critical"]
    target_matchers: [kind="grid", severity!="critical"]
    equal: [job, incident]
  # A monitor that cannot read sees silence everywhere. Alert on the cause, not its symptoms.
  - source_matchers: ['alertname=~"MonitorDown|MonitorStuck|BrokerUnreachable"']
    target_matchers: ['alertname=~"ClassifyingNothing|MonitorBehind|EventsUnpublished|SourcesSilent|HubMissing"']
    equal: [job]
  - source_matchers: [alertname="MonitorStuck"]
    target_matchers: [alertname="BrokerUnreachable"]
    equal: [job, instance]
  - source_matchers: ['alertname=~"ClassifyingNothing|MonitorBehind"']
    target_matchers: [alertname="SourcesSilent"]
    equal: [job]
  - source_matchers: [alertname="InputBlocked"]
    target_matchers: [alertname="MonitorBehind"]
    equal: [job, instance]
  - source_matchers: [alertname="StoreFailing"]
    target_matchers: ['alertname=~"DiskFilling|TrainingFailed"']
    equal: [job, instance]
