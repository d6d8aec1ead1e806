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
        # The layers, from the bottom. A package may import only those below it.
        helpers:
          list-mode: lax
          files: ["${base-path}/internal/safetext/*", "${base-path}/internal/errs/*", "${base-path}/internal/localfile/*", "${base-path}/internal/cloud/*", "!$test"]
          deny: &ours
            - pkg: github.com/gardenboot/gardenboot/
              desc: that package is not below this one; see the layout in docs/contributing.md
        # The task graph, and the scripts for a machine.
        flow-and-remote:
          list-mode: lax
          files: ["${base-path}/flow/*", "${base-path}/internal/remote/*", "!$test"]
          allow:
            - github.com/gardenboot/gardenboot/internal/errs
            - github.com/gardenboot/gardenboot/internal/safetext
          deny: *ours
        # SSH knows nothing of a cluster.
        sshtarget:
          list-mode: lax
          files: ["${base-path}/sshtarget/**", "!$test"]
          allow:
            - github.com/gardenboot/gardenboot/flow
            - github.com/gardenboot/gardenboot/internal/errs
            - github.com/gardenboot/gardenboot/internal/localfile
            - github.com/gardenboot/gardenboot/internal/remote
            - github.com/gardenboot/gardenboot/internal/safetext
            - github.com/gardenboot/gardenboot/sshtarget
          deny: *ours
        # These work on a cluster, and know nothing of SSH.
        cluster-helpers:
          list-mode: lax
          files: ["${base-path}/internal/await/*", "${base-path}/internal/extension/*", "${base-path}/internal/manifest/*", "${base-path}/bootstrap/gardenlet/*", "${base-path}/bootstrap/internal/phase/*", "!$test"]
          allow:
            - github.com/gardenboot/gardenboot/flow
            - github.com/gardenboot/gardenboot/internal/await
            - github.com/gardenboot/gardenboot/internal/cloud
            - github.com/gardenboot/gardenboot/internal/errs
            - github.com/gardenboot/gardenboot/internal/extension
            - github.com/gardenboot/gardenboot/internal/localfile
            - github.com/gardenboot/gardenboot/internal/manifest
            - github.com/gardenboot/gardenboot/internal/safetext
          deny: *ours
        # A Bastion knows nothing of the machines behind it.
        bastion:
          list-mode: lax
          files: ["${base-path}/bastion/*", "!$test"]
          allow:
            - github.com/gardenboot/gardenboot/flow
            - github.com/gardenboot/gardenboot/internal/await
            - github.com/gardenboot/gardenboot/internal/cloud
            - github.com/gardenboot/gardenboot/internal/errs
            - github.com/gardenboot/gardenboot/internal/extension
            - github.com/gardenboot/gardenboot/internal/safetext
            - github.com/gardenboot/gardenboot/sshtarget
          deny: *ours
        # These work without the handover.
        bootstrap:
          list-mode: lax
          files: ["${base-path}/bootstrap/*.go", "${base-path}/bootstrap/internal/**", "${base-path}/bootstrap/csr/*", "${base-path}/bootstrap/health/*", "${base-path}/bootstrap/inventory/*", "${base-path}/bootstrap/node/*", "!$test"]
          allow:
            - github.com/gardenboot/gardenboot/bastion
            - github.com/gardenboot/gardenboot/bootstrap$
            - github.com/gardenboot/gardenboot/bootstrap/internal/
            - github.com/gardenboot/gardenboot/flow
            - github.com/gardenboot/gardenboot/internal/await
            - github.com/gardenboot/gardenboot/internal/cloud
            - github.com/gardenboot/gardenboot/internal/errs
            - github.com/gardenboot/gardenboot/internal/extension
            - github.com/gardenboot/gardenboot/internal/localfile
            - github.com/gardenboot/gardenboot/internal/manifest
            - github.com/gardenboot/gardenboot/internal/remote
            - github.com/gardenboot/gardenboot/internal/safetext
            - github.com/gardenboot/gardenboot/sshtarget
          deny: *ours
        # The handover does not know who calls it.
        handover:
          list-mode: lax
          files: ["${base-path}/bootstrap/handover/*", "!$test"]
          deny:
            - pkg: github.com/gardenboot/gardenboot/bootstrap/diagnose
              desc: that package is above the handover
            - pkg: github.com/gardenboot/gardenboot/bootstrap/runner
              desc: that package is above the handover
        # The tool is on top, and the fakes are for users' tests.
        library:
          list-mode: lax
          files: ["**/bootstrap/**", "!**/cmd/**", "!**/bootstraptest/**", "!$test"]
          deny:
            - pkg: github.com/gardenboot/gardenboot/internal/cli
              desc: only a main package may import the tool
            - pkg: github.com/gardenboot/gardenboot/bootstrap/bootstraptest
              desc: only tests may import the fakes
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
