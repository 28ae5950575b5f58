// Package alloc chooses the cards for a job, and works out what that leaves for the scheduler. It is pure.
package alloc
