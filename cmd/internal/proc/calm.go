package proc

import (
	"os"
	"runtime"
	"runtime/debug"
)

// Calm suits the Go runtime to a process that works for a millisecond every few seconds.
//
// One processor is enough, and more cost wake-ups and memory. The runtime's monitor, which is the
// first thread that it starts, polls every 20 microseconds while anything runs; timer slack of
// 5 ms spares most of that. Setting it takes root, and nothing depends on it.
func Calm() {
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(50) // halves the smallest heap, of 4 MiB
	tasks, err := os.Open("/proc/self/task")
	if err != nil {
		return
	}
	defer tasks.Close()
	if threads, _ := tasks.Readdirnames(2); len(threads) == 2 {
		_ = os.WriteFile("/proc/"+threads[1]+"/timerslack_ns", []byte("5000000"), 0)
	}
}
