# Limits an application on port 3000. The gateway's token is in the variable GATE_TOKEN.

http:
  routers:
    application:
      rule: PathPrefix(`/`)
      middlewares: [tallybit]
      service: application

  services:
    application:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000

  middlewares:
    # forwardAuth cannot add a header of its own, so the token is on the request for that one step.
    tallybit:
      chain:
        middlewares: [tallybit-add-token, tallybit-gate, tallybit-remove-token]

    tallybit-add-token:
      headers:
        customRequestHeaders:
          X-Tallybit-Token: '{{ env "GATE_TOKEN" }}'

    tallybit-gate:
      forwardAuth:
        address: http://127.0.0.1:8080/gate/edge
        # Traefik writes X-Forwarded-For itself, from the client's address.
        trustForwardHeader: false
        authRequestHeaders: [X-Tallybit-Token, Origin, Access-Control-Request-Method]

    tallybit-remove-token:
      headers:
        customRequestHeaders:
          X-Tallybit-Token: ""
