// Package assign gives a starting job its GPUs.
//
// The running sensor is the only granter. Shepherd and Prolog are its clients: they fetch the job's
// requests and pass them on as they are. The rest is what the sensor needs to decide.
package assign
