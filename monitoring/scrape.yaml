# For an existing cluster's own Prometheus: these give the job names that rules.yaml and the dashboard expect.
# The stack's network policies let Prometheus in only from the namespace "monitoring".
scrape_configs:
  - job_name: gpu-platform
    scrape_interval: 30s
    kubernetes_sd_configs:
      - role: pod
        # If you changed the key "namespace", put its value in the place of llm.
        namespaces: {names: [llm, modeltuning-system]}
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_container_port_name]
        regex: llm;http|model-.+;http|gateway;metrics|rl;http|modeltuning-operator;metrics
        action: keep
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name]
        target_label: job
