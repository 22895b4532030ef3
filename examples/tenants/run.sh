#!/usr/bin/env bash
# Makes six tenant databases on the server that the PG* variables name, turns them
# into a grid, asks and migrates them all, and drops them again.
set -euo pipefail
cd "$(dirname "$0")"

scratch=$(mktemp -d)
tenants=()
clean_up() {
  if [[ -n ${process:-} ]] && kill "$process"; then wait "$process" || true; fi
  for tenant in ${tenants[@]+"${tenants[@]}"}; do
    narugn uninstall --db "dbname=$tenant" >/dev/null 2>&1 || true
    dropdb "$tenant"
  done
  rm -r "$scratch"
}
trap clean_up EXIT

sql() { psql --no-psqlrc --quiet --set ON_ERROR_STOP=on "$@"; }
step() { printf '\n== %s\n' "$1"; }

step "Six tenants, one of which somebody once changed by hand"
for n in 1 2 3 4 5 6; do
  createdb "demo_tenant_$n"
  tenants+=("demo_tenant_$n")
  sql "demo_tenant_$n" --set size="$n" --file tenant.sql
done
sql demo_tenant_4 --command 'ALTER TABLE orders ADD COLUMN currency integer'

step "Adopt them, and run them all in one process"
narugn keygen >"$scratch/secret"
narugn adopt --pg dbname=postgres --match 'demo_tenant_*' --area 1,1..3,3
narugn serve --pg dbname=postgres --secret-file "$scratch/secret" --log-level warn \
  --listen 127.0.0.1:0 --sql-listen 127.0.0.1:0 --http-listen 127.0.0.1:0 &
process=$!
export NARUGN_DB=dbname=demo_tenant_1
until narugn run ping >/dev/null 2>&1; do
  kill -0 "$process"
  sleep 0.2
done
narugn status

step "A report across all tenants"
sql demo_tenant_1 --file report.sql

step "Schema drift"
narugn drift || true

step "The tenants were made without a ledger, so say which version they have"
narugn migrate baseline migrations --at 1

step "A migration, which fails on the tenant that has drifted"
narugn migrate up migrations --canary db=demo_tenant_1 --keep-going 2>&1 || true

step "Mend that tenant, and the same command finishes the job"
narugn exec 'ALTER TABLE orders DROP COLUMN currency' --on db=demo_tenant_4
narugn migrate up migrations --canary db=demo_tenant_1 --keep-going
narugn query 'SELECT currency, count(*) FROM orders GROUP BY 1'

step "A new, empty tenant gets the schema as it joins"
createdb demo_tenant_7
tenants+=(demo_tenant_7)
narugn adopt --pg dbname=postgres --match 'demo_tenant_*' --area 1,1..3,3 --migrate
narugn drift
