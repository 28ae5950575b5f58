// Package bench measures the real binary on the fake library. Its files have the build tag "bench";
// "make bench" and "make soak" run them, and docs/performance.md has the figures.
package bench
