# For a node started with: leyline serve --http 9877
scrape_configs:
  - job_name: leyline
    static_configs:
      - targets: ['127.0.0.1:9877']

  - job_name: services
    http_sd_configs:
      - url: http://127.0.0.1:9877/v1/prometheus?tag=metrics
        refresh_interval: 5s
