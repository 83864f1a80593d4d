# leyline register --file services.yaml --prune
- name: code-reviewer
  description: Reviews pull requests for correctness and style
  tags: [skill:code-review, lang:typescript]
  url: http://10.0.0.5:8080
  metadata:
    version: 1.10
    region: eu

- name: postgres
  instance: primary
  tags: [db]
  url: tcp://10.0.0.5:5432
  ttl: 1m
  check:
    tcp: 127.0.0.1:5432
    interval: 2s
