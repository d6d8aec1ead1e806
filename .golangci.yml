version: "2"

run:
  timeout: 20m
  build-tags: [upstream, vm]
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - forbidigo
    - ginkgolinter
    - gocritic
    - intrange
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        no-gardener-root:
          list-mode: lax
          files: ["!**/test/interop/**", "!**/bootstrap/shoot/**"]
          allow:
            - github.com/gardener/gardener/pkg/apis
          deny:
            - pkg: github.com/gardener/gardener/
              desc: Gardener must be able to import us, so only its pkg/apis module may be used
        no-rig-in-what-ships:
          list-mode: lax
          files: ["!$test", "!**/test/**"]
          deny:
            - pkg: github.com/gardenboot/gardenboot/test
              desc: the test rig does not ship
    forbidigo:
      forbid:
        - pattern: ^(fmt\.Print(|f|ln)|print|println|os\.Exit|log\.Fatal.*)$
          msg: the library neither prints nor exits
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
        - name: context-keys-type
        - name: error-return
        - name: error-strings
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unexported-return
        - name: unreachable-code
        - name: var-declaration
    staticcheck:
      dot-import-whitelist:
        - github.com/onsi/ginkgo/v2
        - github.com/onsi/gomega
        - github.com/onsi/gomega/gstruct
  exclusions:
    presets:
      - std-error-handling
    rules:
      - path: (^examples/|/cmd/|/bench/|_test\.go$)
        linters: [forbidigo]

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/gardenboot/gardenboot

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
