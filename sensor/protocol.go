package sensor

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// Serve answers each line of in with one write of report() to out, until "quit" or the end of in.
// Nothing else ends it, a failed write included: execd can spin for good on a sensor that exits.
func Serve(in io.Reader, out io.Writer, report func() []byte) {
	requests := bufio.NewReader(in)
	for {
		line, err := requests.ReadSlice('\n')
		quit := bytes.Equal(bytes.TrimSpace(line), []byte("quit"))
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = requests.ReadSlice('\n')
		}
		if quit || err != nil {
			return
		}
		_, _ = out.Write(report())
	}
}
