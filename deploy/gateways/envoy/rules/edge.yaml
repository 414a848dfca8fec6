# Rules in envoyproxy/ratelimit's own form, for ../envoy.yaml.
domain: edge
descriptors:
  - key: remote_address
    rate_limit: { unit: minute, requests_per_unit: 100 }
  - key: tokens_of
    rate_limit: { unit: day, requests_per_unit: 50000 }
