# PostgreSQL, a web console for it, and a proxy that finds the console by its labels.
#
#   head -c 18 /dev/urandom | base64 > password.txt
#   docker stack deploy --compose-file stack.yml --detach=false admin
#
# Then open port 8000 of any node, and log in as `postgres` with that password. It is plain HTTP, for a private network.

services:
  proxy:
    image: ${PROXY_IMAGE:-traefik:v3}
    command:
      - --entryPoints.web.address=:80
      - --providers.swarm.exposedByDefault=false
      - --providers.swarm.refreshSeconds=${PROXY_REFRESH:-15s}
      - --global.checkNewVersion=false
      - --global.sendAnonymousUsage=false
    ports:
      - ${PORT:-8000}:80
    volumes:
      # On a manager, this is the cluster's API. The label below is what makes it read-only.
      - /var/run/docker.sock:/var/run/docker.sock:ro
    networks: [front]
    deploy:
      labels:
        starling.socket: read-only
      placement:
        constraints: [node.role == manager]

  web:
    image: ${WEB_IMAGE:-adminer:5}
    environment:
      ADMINER_DEFAULT_SERVER: store
    configs:
      - source: php
        target: /usr/local/etc/php/conf.d/uploads.ini
    networks: [front, back]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/"]
      interval: 5s
    deploy:
      replicas: 2
      update_config:
        order: start-first
        failure_action: rollback
      labels:
        traefik.enable: "true"
        # The console is on two networks, and the proxy on only one of them. `admin` is the name of the stack.
        traefik.swarm.network: admin_front
        traefik.http.routers.web.rule: PathPrefix(`/`)
        traefik.http.services.web.loadbalancer.server.port: "8080"
        # Each replica keeps its own sessions.
        traefik.http.services.web.loadbalancer.sticky.cookie: "true"

  store:
    image: ${STORE_IMAGE:-postgres:17-alpine}
    environment:
      POSTGRES_PASSWORD_FILE: /run/secrets/password
    secrets: [password]
    volumes:
      - data:/var/lib/postgresql/data
    networks: [back]
    deploy:
      # The volume is on one node. With several managers, pin the store by host name instead.
      placement:
        constraints: [node.role == manager]

networks:
  front:
  back:
    internal: true

volumes:
  data:

configs:
  php:
    file: ./uploads.ini

secrets:
  password:
    file: ${PASSWORD_FILE:-./password.txt}
