version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, intrange, misspell, nolintlint, revive, testifylint, unconvert, unparam, usestdlibvars]
  settings:
    errcheck:
      # Printing to a terminal, and closing or removing what was only read or is temporary.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln, (*os.File).Close, (*os.Root).Close, (*net.conn).Close, (net.Conn).Close, (io.Closer).Close, os.RemoveAll]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
