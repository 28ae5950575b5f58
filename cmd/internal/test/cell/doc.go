// Package cell holds the tests that need a real scheduler or monitoring system. They have the
// build tag "cluster" and need root; "make test-cluster" installs what they use and runs them.
package cell
