// Package setup configures a cell for gpusensor in stages, waiting for the hosts between them, and undoes that.
package setup
