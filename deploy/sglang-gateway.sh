#!/bin/sh
# SGLang's model gateway (sglang-router 0.3.2) in front of several workers; docs/scaling.md explains
# it. Arguments go to the gateway and replace the settings here.
#   deploy/sglang-gateway.sh --worker-urls http://127.0.0.1:8081 http://127.0.0.1:8082
#
# - Without a list of origins, any web page could use the gateway through a visitor's browser.
# - A worker runs four requests at once, so a lead of four sends the next one elsewhere.
# - The circuit breaker counts a client's bad requests against the worker. Health checks stand in.
# - A retry goes to the same worker until those checks fail, so the retries must outlast them.
exec sglang-router launch \
  --host 127.0.0.1 --port 8080 --prometheus-host 127.0.0.1 --prometheus-port 29000 \
  --cors-allowed-origins http://127.0.0.1:8080 \
  --policy cache_aware --balance-abs-threshold 3 \
  --disable-circuit-breaker \
  --health-check-interval-secs 1 --health-failure-threshold 2 --health-success-threshold 1 \
  --retry-max-retries 12 --retry-initial-backoff-ms 250 --retry-max-backoff-ms 2000 \
  --request-timeout-secs 7200 \
  "$@"
