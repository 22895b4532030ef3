version: "2"

run:
  # Tests behind a tag are linted like the rest.
  build-tags: [docker, release]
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

    # Imports go downwards only. Each rule is one layer, from the bottom up, and
    # names what its files may not import. Tests may import anything.
    depguard:
      rules:
        pure:
          files: ["${base-path}/grid/**", "${base-path}/logic/**", "${base-path}/internal/base/sqltext/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/narugn/narugn/grid
            - github.com/narugn/narugn/internal/base/spelling
            - github.com/narugn/narugn/internal/base/sqltext
          deny:
            - { pkg: github.com/narugn/narugn, desc: this is the bottom layer }
            - { pkg: github.com/jackc, desc: this layer runs without PostgreSQL }
            - { pkg: database/sql, desc: this layer runs without PostgreSQL }
        database-and-links:
          files:
            - "${base-path}/internal/store/**"
            - "${base-path}/internal/link/**"
            - "${base-path}/internal/postgres/install/**"
            - "${base-path}/internal/frontend/listener/**"
            - "${base-path}/internal/service/deploy/load/**"
            - "!$test"
          deny:
            - &services { pkg: github.com/narugn/narugn/internal/service/calls, desc: services are built on this layer }
            - { <<: *services, pkg: github.com/narugn/narugn/internal/service/deploy }
            - { <<: *services, pkg: github.com/narugn/narugn/internal/frontend/door }
            - { <<: *services, pkg: github.com/narugn/narugn/internal/frontend/gridport }
            - { <<: *services, pkg: github.com/narugn/narugn/internal/service/jobs }
            - { <<: *services, pkg: github.com/narugn/narugn/internal/service/membership }
            - { <<: *services, pkg: github.com/narugn/narugn/internal/service/stats }
            - { <<: *services, pkg: github.com/narugn/narugn/internal/frontend/web }
        below-cell:
          files:
            - "${base-path}/internal/**"
            - "${base-path}/sql/**"
            - "${base-path}/migrations/**"
            - "!${base-path}/internal/local/localgrid/**"
            - "!${base-path}/internal/test/testgrid/**"
            - "!${base-path}/internal/test/e2e/**"
            - "!$test"
          deny:
            - { pkg: github.com/narugn/narugn/cell, desc: package cell wires this layer together }
            - { pkg: github.com/narugn/narugn/internal/local/localgrid, desc: a local grid is made of cells }
        cell:
          files: ["${base-path}/cell/**", "!$test"]
          deny:
            - { pkg: github.com/narugn/narugn/internal/local/localgrid, desc: a local grid is made of cells }
            - { pkg: github.com/spf13/cobra, desc: flags belong to cmd/narugn }
        product:
          files: ["${base-path}/cmd/**", "${base-path}/cell/**", "${base-path}/internal/local/localgrid/**", "!$test"]
          deny:
            - { pkg: github.com/narugn/narugn/internal/test/testgrid, desc: the test harness stays out of the binary }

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
