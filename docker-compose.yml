# A 3x3 Narugn grid, printed by `narugn compose --grid 3x3`.
#
#   docker compose up --wait
#   docker compose exec cell-1-1 narugn status
#   docker compose exec db-1-1 psql -c "SELECT * FROM execute_sync('ping')"
#   docker compose exec db-1-1 cat /run/narugn/password   # of role postgres, for the ports below
#   docker compose down                                   # --volumes also deletes the data
#
# Outside Narugn's source folder, set NARUGN_SOURCE to that folder or to its git URL.

x-db: &db
  image: ${NARUGN_POSTGRES_IMAGE:-postgres:18}
  restart: unless-stopped
  stop_signal: SIGINT # a fast shutdown
  dns: &no-outside-names 127.0.0.1 # The name of a stopped container is not looked up elsewhere.
  depends_on:
    secrets: {condition: service_completed_successfully}
  environment:
    POSTGRES_PASSWORD_FILE: /run/narugn/password
    POSTGRES_DB: grid
    PGDATA: /var/lib/postgresql/cell
    PGUSER: postgres
    PGDATABASE: grid
  command:
    - postgres
    - --max_prepared_transactions=32
    - --search_path="$$user", public, narugn_logic, narugn
    - --client_connection_check_interval=1s
  healthcheck:
    # Over TCP, on which the server listens only once its first set-up is over.
    test: [CMD, pg_isready, --quiet, --host=127.0.0.1]
    interval: 5s
    start_period: 5m

x-cell: &cell
  image: ${NARUGN_IMAGE:-narugn:local}
  pull_policy: never # The secrets service builds it.
  restart: unless-stopped
  dns: *no-outside-names
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  entrypoint: [sh, -c]
  command:
    - |
      # Both steps can be repeated. They fail, ever more rarely, until this cell and its neighbour are up.
      join() {
        narugn configure --at "$$AT" && { [ -z "$$JOIN" ] || narugn connect "$$JOIN"; } && touch /tmp/joined
      }
      (until [ -e /tmp/joined ]; do sleep $$((pause += pause < 10)); join; done) &
      exec narugn serve
  healthcheck:
    test: [CMD-SHELL, 'test -e /tmp/joined && wget -qO- http://127.0.0.1:7480/readyz']
    interval: 5s
    start_period: 5m

x-cell-environment: &cell-environment
  NARUGN_SECRET_FILE: /run/narugn/secret
  PGPASSFILE: /run/narugn/pgpass
  NARUGN_LISTEN: ":7400"
  NARUGN_SQL_LISTEN: ":7432"
  NARUGN_HTTP_LISTEN: ":7480"

services:
  # Makes the grid's secret and the databases' password at the first start.
  secrets:
    image: ${NARUGN_IMAGE:-narugn:local}
    pull_policy: never
    build:
      context: ${NARUGN_SOURCE:-.}
      args:
        GO_IMAGE: ${NARUGN_GO_IMAGE:-golang:1.26}
        BASE_IMAGE: ${NARUGN_BASE_IMAGE:-busybox:stable}
    user: root
    network_mode: none
    volumes: ["cell-secrets:/cell", "db-secrets:/db"]
    entrypoint: [sh, -ec]
    command:
      - |
        umask 077
        [ -s /cell/secret ] || narugn keygen > /cell/secret
        [ -s /db/password ] || od -An -N24 -tx1 /dev/urandom | tr -d ' \n' > /db/password
        [ -s /cell/pgpass ] || sed 's/^/*:*:*:postgres:/' /db/password > /cell/pgpass
        chown 65532 /cell/secret /cell/pgpass

  db-1-1:
    <<: *db
    networks: [db-1-1]
    ports: ["${NARUGN_BIND:-127.0.0.1}:15000:5432"]
    volumes: ["db-1-1:/var/lib/postgresql", "db-secrets:/run/narugn:ro"]

  cell-1-1:
    <<: *cell
    depends_on:
      db-1-1: {condition: service_healthy}
    environment:
      <<: *cell-environment
      AT: "1,1"
      NARUGN_DB: postgres://postgres@db-1-1/grid
      NARUGN_ADVERTISE: cell-1-1:7400
      NARUGN_SQL_ADVERTISE: cell-1-1:7432
    networks: [db-1-1, link-1-1-2-1, link-1-1-1-2]
    ports: ["${NARUGN_BIND:-127.0.0.1}:17000:7432", "${NARUGN_BIND:-127.0.0.1}:19000:7480"]
    volumes: ["cell-secrets:/run/narugn:ro"]

  db-1-2:
    <<: *db
    networks: [db-1-2]
    ports: ["${NARUGN_BIND:-127.0.0.1}:15001:5432"]
    volumes: ["db-1-2:/var/lib/postgresql", "db-secrets:/run/narugn:ro"]

  cell-1-2:
    <<: *cell
    depends_on:
      db-1-2: {condition: service_healthy}
    environment:
      <<: *cell-environment
      AT: "1,2"
      JOIN: cell-1-1:7400
      NARUGN_DB: postgres://postgres@db-1-2/grid
      NARUGN_ADVERTISE: cell-1-2:7400
      NARUGN_SQL_ADVERTISE: cell-1-2:7432
    networks: [db-1-2, link-1-2-2-2, link-1-1-1-2, link-1-2-1-3]
    ports: ["${NARUGN_BIND:-127.0.0.1}:17001:7432", "${NARUGN_BIND:-127.0.0.1}:19001:7480"]
    volumes: ["cell-secrets:/run/narugn:ro"]

  db-1-3:
    <<: *db
    networks: [db-1-3]
    ports: ["${NARUGN_BIND:-127.0.0.1}:15002:5432"]
    volumes: ["db-1-3:/var/lib/postgresql", "db-secrets:/run/narugn:ro"]

  cell-1-3:
    <<: *cell
    depends_on:
      db-1-3: {condition: service_healthy}
    environment:
      <<: *cell-environment
      AT: "1,3"
      JOIN: cell-1-2:7400
      NARUGN_DB: postgres://postgres@db-1-3/grid
      NARUGN_ADVERTISE: cell-1-3:7400
      NARUGN_SQL_ADVERTISE: cell-1-3:7432
    networks: [db-1-3, link-1-3-2-3, link-1-2-1-3]
    ports: ["${NARUGN_BIND:-127.0.0.1}:17002:7432", "${NARUGN_BIND:-127.0.0.1}:19002:7480"]
    volumes: ["cell-secrets:/run/narugn:ro"]

  db-2-1:
    <<: *db
    networks: [db-2-1]
    ports: ["${NARUGN_BIND:-127.0.0.1}:15003:5432"]
    volumes: ["db-2-1:/var/lib/postgresql", "db-secrets:/run/narugn:ro"]

  cell-2-1:
    <<: *cell
    depends_on:
      db-2-1: {condition: service_healthy}
    environment:
      <<: *cell-environment
      AT: "2,1"
      JOIN: cell-1-1:7400
      NARUGN_DB: postgres://postgres@db-2-1/grid
      NARUGN_ADVERTISE: cell-2-1:7400
      NARUGN_SQL_ADVERTISE: cell-2-1:7432
    networks: [db-2-1, link-1-1-2-1, link-2-1-3-1, link-2-1-2-2]
    ports: ["${NARUGN_BIND:-127.0.0.1}:17003:7432", "${NARUGN_BIND:-127.0.0.1}:19003:7480"]
    volumes: ["cell-secrets:/run/narugn:ro"]

  db-2-2:
    <<: *db
    networks: [db-2-2]
    ports: ["${NARUGN_BIND:-127.0.0.1}:15004:5432"]
    volumes: ["db-2-2:/var/lib/postgresql", "db-secrets:/run/narugn:ro"]

  cell-2-2:
    <<: *cell
    depends_on:
      db-2-2: {condition: service_healthy}
    environment:
      <<: *cell-environment
      AT: "2,2"
      JOIN: cell-2-1:7400
      NARUGN_DB: postgres://postgres@db-2-2/grid
      NARUGN_ADVERTISE: cell-2-2:7400
      NARUGN_SQL_ADVERTISE: cell-2-2:7432
    networks: [db-2-2, link-1-2-2-2, link-2-2-3-2, link-2-1-2-2, link-2-2-2-3]
    ports: ["${NARUGN_BIND:-127.0.0.1}:17004:7432", "${NARUGN_BIND:-127.0.0.1}:19004:7480"]
    volumes: ["cell-secrets:/run/narugn:ro"]

  db-2-3:
    <<: *db
    networks: [db-2-3]
    ports: ["${NARUGN_BIND:-127.0.0.1}:15005:5432"]
    volumes: ["db-2-3:/var/lib/postgresql", "db-secrets:/run/narugn:ro"]

  cell-2-3:
    <<: *cell
    depends_on:
      db-2-3: {condition: service_healthy}
    environment:
      <<: *cell-environment
      AT: "2,3"
      JOIN: cell-2-2:7400
      NARUGN_DB: postgres://postgres@db-2-3/grid
      NARUGN_ADVERTISE: cell-2-3:7400
      NARUGN_SQL_ADVERTISE: cell-2-3:7432
    networks: [db-2-3, link-1-3-2-3, link-2-3-3-3, link-2-2-2-3]
    ports: ["${NARUGN_BIND:-127.0.0.1}:17005:7432", "${NARUGN_BIND:-127.0.0.1}:19005:7480"]
    volumes: ["cell-secrets:/run/narugn:ro"]

  db-3-1:
    <<: *db
    networks: [db-3-1]
    ports: ["${NARUGN_BIND:-127.0.0.1}:15006:5432"]
    volumes: ["db-3-1:/var/lib/postgresql", "db-secrets:/run/narugn:ro"]

  cell-3-1:
    <<: *cell
    depends_on:
      db-3-1: {condition: service_healthy}
    environment:
      <<: *cell-environment
      AT: "3,1"
      JOIN: cell-2-1:7400
      NARUGN_DB: postgres://postgres@db-3-1/grid
      NARUGN_ADVERTISE: cell-3-1:7400
      NARUGN_SQL_ADVERTISE: cell-3-1:7432
    networks: [db-3-1, link-2-1-3-1, link-3-1-3-2]
    ports: ["${NARUGN_BIND:-127.0.0.1}:17006:7432", "${NARUGN_BIND:-127.0.0.1}:19006:7480"]
    volumes: ["cell-secrets:/run/narugn:ro"]

  db-3-2:
    <<: *db
    networks: [db-3-2]
    ports: ["${NARUGN_BIND:-127.0.0.1}:15007:5432"]
    volumes: ["db-3-2:/var/lib/postgresql", "db-secrets:/run/narugn:ro"]

  cell-3-2:
    <<: *cell
    depends_on:
      db-3-2: {condition: service_healthy}
    environment:
      <<: *cell-environment
      AT: "3,2"
      JOIN: cell-3-1:7400
      NARUGN_DB: postgres://postgres@db-3-2/grid
      NARUGN_ADVERTISE: cell-3-2:7400
      NARUGN_SQL_ADVERTISE: cell-3-2:7432
    networks: [db-3-2, link-2-2-3-2, link-3-1-3-2, link-3-2-3-3]
    ports: ["${NARUGN_BIND:-127.0.0.1}:17007:7432", "${NARUGN_BIND:-127.0.0.1}:19007:7480"]
    volumes: ["cell-secrets:/run/narugn:ro"]

  db-3-3:
    <<: *db
    networks: [db-3-3]
    ports: ["${NARUGN_BIND:-127.0.0.1}:15008:5432"]
    volumes: ["db-3-3:/var/lib/postgresql", "db-secrets:/run/narugn:ro"]

  cell-3-3:
    <<: *cell
    depends_on:
      db-3-3: {condition: service_healthy}
    environment:
      <<: *cell-environment
      AT: "3,3"
      JOIN: cell-3-2:7400
      NARUGN_DB: postgres://postgres@db-3-3/grid
      NARUGN_ADVERTISE: cell-3-3:7400
      NARUGN_SQL_ADVERTISE: cell-3-3:7432
    networks: [db-3-3, link-2-3-3-3, link-3-2-3-3]
    ports: ["${NARUGN_BIND:-127.0.0.1}:17008:7432", "${NARUGN_BIND:-127.0.0.1}:19008:7480"]
    volumes: ["cell-secrets:/run/narugn:ro"]

networks:
  db-1-1: {ipam: {config: [{subnet: "${NARUGN_SUBNET:-10.74}.0.0/28"}]}}
  link-1-1-2-1: {internal: true, ipam: {config: [{subnet: "${NARUGN_SUBNET:-10.74}.0.16/28"}]}}
  link-1-1-1-2: {internal: true, ipam: {config: [{subnet: "${NARUGN_SUBNET:-10.74}.0.32/28"}]}}
  db-1-2: {ipam: {config: [{subnet: "${NARUGN_SUBNET:-10.74}.0.48/28"}]}}
  link-1-2-2-2: {internal: true, ipam: {config: [{subnet: "${NARUGN_SUBNET:-10.74}.0.64/28"}]}}
  link-1-2-1-3: {internal: true, ipam: {config: [{subnet: "${NARUGN_SUBNET:-10.74}.0.80/28"}]}}
  db-1-3: {ipam: {config: [{subnet: "${NARUGN_SUBNET:-10.74}.0.96/28"}]}}
  link-1-3-2-3: {internal: true, ipam: {config: [{subnet: "${NARUGN_SUBNET:-10.74}.0.112/28"}]}}
  db-2-1: {ipam: {config: [{subnet: "${NARUGN_SUBNET:-10.74}.0.128/28"}]}}
  link-2-1-3-1: {internal: true, ipam: {config: [{subnet: "${NARUGN_SUBNET:-10.74}.0.144/28"}]}}
  link-2-1-2-2: {internal: true, ipam: {config: [{subnet: "${NARUGN_SUBNET:-10.74}.0.160/28"}]}}
  db-2-2: {ipam: {config: [{subnet: "${NARUGN_SUBNET:-10.74}.0.176/28"}]}}
  link-2-2-3-2: {internal: true, ipam: {config: [{subnet: "${NARUGN_SUBNET:-10.74}.0.192/28"}]}}
  link-2-2-2-3: {internal: true, ipam: {config: [{subnet: "${NARUGN_SUBNET:-10.74}.0.208/28"}]}}
  db-2-3: {ipam: {config: [{subnet: "${NARUGN_SUBNET:-10.74}.0.224/28"}]}}
  link-2-3-3-3: {internal: true, ipam: {config: [{subnet: "${NARUGN_SUBNET:-10.74}.0.240/28"}]}}
  db-3-1: {ipam: {config: [{subnet: "${NARUGN_SUBNET:-10.74}.1.0/28"}]}}
  link-3-1-3-2: {internal: true, ipam: {config: [{subnet: "${NARUGN_SUBNET:-10.74}.1.16/28"}]}}
  db-3-2: {ipam: {config: [{subnet: "${NARUGN_SUBNET:-10.74}.1.32/28"}]}}
  link-3-2-3-3: {internal: true, ipam: {config: [{subnet: "${NARUGN_SUBNET:-10.74}.1.48/28"}]}}
  db-3-3: {ipam: {config: [{subnet: "${NARUGN_SUBNET:-10.74}.1.64/28"}]}}

volumes:
  cell-secrets:
  db-secrets:
  db-1-1:
  db-1-2:
  db-1-3:
  db-2-1:
  db-2-2:
  db-2-3:
  db-3-1:
  db-3-2:
  db-3-3:
