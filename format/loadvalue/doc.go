// Package loadvalue writes the load values, and reads those that gpusensor's own commands need. One table
// describes each of them; reports, complex definitions and the reference page all come from it.
package loadvalue
