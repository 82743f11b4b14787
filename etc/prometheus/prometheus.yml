# Scrape every member of every subnet: each tells what it sees, and any of them may be the one left.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: smwarden
    scrape_interval: 15s
    # The samples carry the subnet's name as `cluster`, which a target label must not displace.
    honor_labels: true
    static_configs:
      - targets: ["sm1:9470", "sm2:9470"]
