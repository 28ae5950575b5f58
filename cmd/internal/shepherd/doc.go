// Package shepherd runs before a job's shepherd. It passes the job's requests on to the sensor, which is the
// only granter, and gives the job the variables and the fence that go with its grant.
package shepherd
