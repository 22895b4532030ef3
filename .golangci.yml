version: "2"

run:
  # Tests behind a tag are linted like the rest.
  build-tags: [docker, majors, release]
  allow-parallel-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - makezero
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign

  settings:
    nolintlint:
      require-explanation: true
      require-specific: true

    revive:
      rules:
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,testing.TB,*testing.B,*rapid.T"
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming

    # Imports go down the table in docs/architecture.md only. Each rule is one of its rows, from the bottom up,
    # and names all that its files may import from this module. Tests may import anything.
    depguard:
      rules:
        pure:
          files: ["${base-path}/grid/**", "${base-path}/logic/**", "${base-path}/internal/base/**", "${base-path}/internal/caller/**", "${base-path}/migrations/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/narugn/narugn/grid
            - github.com/narugn/narugn/internal/base
          deny:
            - { pkg: github.com/narugn/narugn, desc: imports go down the layers only }
            - { pkg: github.com/jackc, desc: this layer runs without PostgreSQL }
        planner:
          files: ["${base-path}/internal/planner/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/narugn/narugn/grid$
            - github.com/narugn/narugn/internal/base
          deny:
            - { pkg: github.com/narugn/narugn, desc: imports go down the layers only }
            - { pkg: github.com/jackc, desc: this layer runs without PostgreSQL }
        postgres:
          files: ["${base-path}/internal/postgres/**", "${base-path}/internal/link/**", "${base-path}/sql/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/narugn/narugn/grid
            - github.com/narugn/narugn/internal/base
            - github.com/narugn/narugn/internal/caller
            - github.com/narugn/narugn/internal/postgres
            - github.com/narugn/narugn/migrations
            - github.com/narugn/narugn/sql
          deny:
            - { pkg: github.com/narugn/narugn, desc: imports go down the layers only }
        rpc:
          files: ["${base-path}/internal/rpc/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/narugn/narugn/grid
            - github.com/narugn/narugn/internal/base
            - github.com/narugn/narugn/internal/caller
            - github.com/narugn/narugn/internal/postgres$
          deny:
            - { pkg: github.com/narugn/narugn, desc: imports go down the layers only }
        services:
          files: ["${base-path}/internal/service/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/narugn/narugn/grid
            - github.com/narugn/narugn/logic
            - github.com/narugn/narugn/internal/base
            - github.com/narugn/narugn/internal/caller
            - github.com/narugn/narugn/internal/postgres
            - github.com/narugn/narugn/internal/link
            - github.com/narugn/narugn/internal/planner
            - github.com/narugn/narugn/internal/rpc
            - github.com/narugn/narugn/internal/service
          deny:
            - { pkg: github.com/narugn/narugn, desc: imports go down the layers only }
        frontends:
          files: ["${base-path}/internal/frontend/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/narugn/narugn/grid
            - github.com/narugn/narugn/logic
            - github.com/narugn/narugn/internal/base
            - github.com/narugn/narugn/internal/caller
            - github.com/narugn/narugn/internal/postgres
            - github.com/narugn/narugn/internal/planner
            - github.com/narugn/narugn/internal/rpc
            - github.com/narugn/narugn/internal/service
            - github.com/narugn/narugn/internal/frontend
          deny:
            - { pkg: github.com/narugn/narugn, desc: imports go down the layers only }
        cell:
          files: ["${base-path}/cell/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/narugn/narugn/grid
            - github.com/narugn/narugn/internal/base
            - github.com/narugn/narugn/internal/caller
            - github.com/narugn/narugn/internal/postgres
            - github.com/narugn/narugn/internal/link
            - github.com/narugn/narugn/internal/service
            - github.com/narugn/narugn/internal/frontend
          deny:
            - { pkg: github.com/narugn/narugn, desc: imports go down the layers only }
            - { pkg: github.com/spf13/cobra, desc: flags belong to cmd/narugn }
        local:
          files: ["${base-path}/internal/local/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/narugn/narugn/grid
            - github.com/narugn/narugn/cell
            - github.com/narugn/narugn/internal/base
            - github.com/narugn/narugn/internal/postgres
            - github.com/narugn/narugn/internal/service
            - github.com/narugn/narugn/internal/local
          deny:
            - { pkg: github.com/narugn/narugn, desc: imports go down the layers only }
        command:
          files: ["${base-path}/cmd/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/narugn/narugn/grid
            - github.com/narugn/narugn/logic
            - github.com/narugn/narugn/cell
            - github.com/narugn/narugn/internal/base
            - github.com/narugn/narugn/internal/caller
            - github.com/narugn/narugn/internal/postgres
            - github.com/narugn/narugn/internal/service
            - github.com/narugn/narugn/internal/frontend/rowfmt
            - github.com/narugn/narugn/internal/local
          deny:
            - { pkg: github.com/narugn/narugn, desc: imports go down the layers only }

  exclusions:
    presets:
      # An error from Close, Flush, os.Remove or printing to a terminal has no remedy.
      - std-error-handling
    rules:
      # These run on the way out, after the error that matters has been returned.
      - linters: [errcheck]
        source: '^\s*defer .*\.Rollback\('

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
