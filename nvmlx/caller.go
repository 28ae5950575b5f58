package nvmlx

import (
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// caller makes one sequence of NVML calls, and remembers how they went.
type caller struct {
	lib      *library
	progress func()
	last     nvml.Return
	gone     bool
	reset    bool

	support        map[string]support // by the subject given to ifSupported
	processes      []nvml.ProcessInfo
	samples        []nvml.Sample
	processSamples []nvml.ProcessUtilizationSample
}

// support is what a card has shown of one kind of call.
type support int

const (
	unasked support = iota
	failing         // it has given only errors that may pass
	unsupported
	supported // it has answered, so any later refusal is a fault
)

// do is the one way into the library: calling a function that it lacks would end the process.
func (c *caller) do(symbol string, call func() nvml.Return) bool {
	switch {
	case c.gone:
		c.last = nvml.ERROR_GPU_IS_LOST
	case !c.lib.has(symbol):
		c.last = nvml.ERROR_FUNCTION_NOT_FOUND
	default:
		c.last = call()
		c.progress()
		c.gone = c.last == nvml.ERROR_GPU_IS_LOST
		c.reset = c.reset || c.last == nvml.ERROR_RESET_REQUIRED
	}
	return c.last == nvml.SUCCESS
}

// ifSupported makes calls, unless the card has said before that it cannot answer them.
func (c *caller) ifSupported(subject string, calls func()) {
	if c.support[subject] == unsupported {
		c.last = nvml.ERROR_NOT_SUPPORTED
		return
	}
	calls()
	switch {
	case c.last == nvml.SUCCESS, c.support[subject] == supported:
		c.support[subject] = supported
	case lacking(c.last):
		c.support[subject], c.last = unsupported, nvml.ERROR_NOT_SUPPORTED
	default:
		c.support[subject] = failing
	}
}

// outcome is ifSupported, and returns the last call's code.
func (c *caller) outcome(subject string, calls func()) nvml.Return {
	c.ifSupported(subject, calls)
	return c.last
}

func lacking(ret nvml.Return) bool {
	return ret == nvml.ERROR_NOT_SUPPORTED || ret == nvml.ERROR_FUNCTION_NOT_FOUND
}

// settled reports whether asking a question again would get the same answer.
func settled(ret nvml.Return) bool {
	return ret == nvml.SUCCESS || lacking(ret) || ret == nvml.ERROR_NO_PERMISSION
}

// get returns the result of a call, or nil if there is none.
func get[T any](c *caller, symbol string, call func() (T, nvml.Return)) *T {
	var value T
	if !c.do(symbol, func() (ret nvml.Return) { value, ret = call(); return ret }) {
		return nil
	}
	return &value
}

func getInt[T ~int | ~int32 | ~uint32](c *caller, symbol string, call func() (T, nvml.Return)) *int {
	if value := get(c, symbol, call); value != nil {
		return new(int(*value))
	}
	return nil
}

func getText(c *caller, symbol string, call func() (string, nvml.Return)) string {
	if value := get(c, symbol, call); value != nil {
		return strings.TrimSpace(strings.ToValidUTF8(*value, "?"))
	}
	return ""
}
