// Package records writes, reads and sums the lines in records_dir: jobs, the events of cards, and the actions of manage.
package records
