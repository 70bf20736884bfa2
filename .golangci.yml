---
version: "2"

run:
  build-tags: [e2e, release]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      # Closing a file that was written can lose data, so (*os.File).Close is not here.
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (net.Conn).Close
        - (net.Listener).Close
        - (*archive/zip.ReadCloser).Close
        - (*compress/gzip.Reader).Close
        - (*io.PipeReader).Close
        - (*os.Root).Close
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allow-types-before: "*testing.T,testing.TB"}]
        - name: context-keys-type
        - name: dot-imports
        - name: error-return
        - name: errorf
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming
          arguments: [[], [], [{skip-package-name-checks: true}]]
  exclusions:
    rules:
      # A deferred Close is for readers and error paths; a writer's last Close is called directly, and checked.
      - linters: [errcheck]
        source: '^\s*defer [\w.]+\.Close\(\)'

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
