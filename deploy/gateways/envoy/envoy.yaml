# Limits an application on port 3000, by the rules in rules/. Put the gateway's token in place of
# GATE_TOKEN.

static_resources:
  listeners:
    - address:
        socket_address: { address: 127.0.0.1, port_value: 8000 }
      filter_chains:
        - filters:
            - name: http
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: edge
                # The client's own X-Forwarded-For is then not trusted.
                use_remote_address: true
                http_filters:
                  - name: tallybit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: edge
                      # Above tallybit's --timeout-ms, so that Envoy hears the cause of a failure.
                      timeout: 2s
                      # With false, requests pass while tallybit or Redis is down.
                      failure_mode_deny: true
                      enable_x_ratelimit_headers: DRAFT_VERSION_03
                      # Remove this if your Envoy is too old to know it. 1.40 does.
                      enable_retry_after_header: true
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: { cluster_name: tallybit }
                          initial_metadata: [{ key: x-tallybit-token, value: GATE_TOKEN }]
                  - name: router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                route_config:
                  virtual_hosts:
                    - name: application
                      domains: ["*"]
                      routes:
                        - match: { prefix: / }
                          route: { cluster: application }
                      typed_per_filter_config:
                        tallybit:
                          "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                          rate_limits:
                            - actions: [{ remote_address: {} }]
                            # A request with an X-User header passes while that user has tokens left.
                            - actions: [{ request_headers: { header_name: x-user, descriptor_key: tokens_of } }]
                              hits_addend: { number: 0 }
                            # Afterwards it is charged what the application says in X-Tokens-Used.
                            - actions: [{ request_headers: { header_name: x-user, descriptor_key: tokens_of } }]
                              hits_addend: { format: "%RESP(x-tokens-used)%" }
                              apply_on_stream_done: true

  clusters:
    - name: application
      load_assignment:
        cluster_name: application
        endpoints:
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 3000 } } }

    - name: tallybit
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: { http2_protocol_options: {} }
      health_checks:
        - grpc_health_check: {}
          interval: 1s
          no_traffic_interval: 1s
          timeout: 1s
          healthy_threshold: 1
          unhealthy_threshold: 1
      load_assignment:
        cluster_name: tallybit
        endpoints:
          # A line for each instance.
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 8081 } } }
              # - endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 8082 } } }
