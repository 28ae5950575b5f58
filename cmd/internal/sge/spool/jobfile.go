package spool

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"gpusensor/cmd/internal/sge"
)

// In Son of Grid Engine's job file each object is a row of values. A list names the ids and types of its objects' fields.
const (
	jobFileHeader = "\x00\x00\x00\x00\x10\x02\x00\x00"
	// jobTypes are those of the job's own fields, which the file usually leaves out.
	jobTypes   = "usullllllssssssusuuususussuuuuululllusouulllullllulsllsslllllllllsrlluuuulldddddduuul"
	typeByCode = "??du??u?slorsd" // a number of 8 bytes, one of 4, a string, a list, an object, or nothing

	firstJobField    = 50
	fieldHardList    = 95
	fieldRequestName = 900
	fieldHost        = 2102
	fieldSlots       = 2103
	fieldGrantedList = 141157 // the job's; each task that has begun has another
	fieldMasterQueue = 141158
)

// Placement returns where the job lies on a host, which Son of Grid Engine's qstat tells only along with all of the cell's queues.
func (t Task) Placement(host string) (sge.Placement, error) {
	file, err := t.JobFile()
	if err != nil {
		return sge.Placement{}, err
	}
	return parsePlacement(file, host)
}

// Requests returns the names in the job's hard requests, and fails on any other fork.
func (t Task) Requests() ([]string, error) {
	file, err := t.JobFile()
	if err != nil {
		return nil, err
	}
	r, err := parseJobFile(file, "")
	return r.requests, err
}

func parsePlacement(file []byte, host string) (sge.Placement, error) {
	r, err := parseJobFile(file, host)
	return r.placement, err
}

func parseJobFile(file []byte, host string) (jobReader, error) {
	rest, known := bytes.CutPrefix(file, []byte(jobFileHeader))
	r := &jobReader{rest: rest, broken: !known, host: host}
	fields := make([]field, len(jobTypes))
	for i := range fields {
		fields[i] = field{firstJobField + i, jobTypes[i]}
	}
	if r.object(fields); r.broken || len(r.rest) > 0 {
		return jobReader{}, errors.New("execd's file of the job has a layout that gpusensor does not know")
	}
	return *r, nil
}

type field struct {
	id   int
	kind byte
}

type jobReader struct {
	rest      []byte
	broken    bool
	host      string
	here      bool // the granted queue that is being read is on that host
	placement sge.Placement
	within    []int // the fields of the lists that are being read
	requests  []string
}

func (r *jobReader) take(n int) (taken []byte) {
	if r.broken = r.broken || n < 0 || n > len(r.rest); !r.broken {
		taken, r.rest = r.rest[:n], r.rest[n:]
	}
	return taken
}

func (r *jobReader) number() int {
	if data := r.take(4); !r.broken {
		return int(binary.BigEndian.Uint32(data))
	}
	return 0
}

func (r *jobReader) text() string {
	text := r.take(bytes.IndexByte(r.rest, 0))
	r.take(1)
	return string(text)
}

func (r *jobReader) fields() (fields []field) {
	for n := r.number(); n > 0 && !r.broken; n-- {
		id, code := r.number(), r.number()&0xff
		if r.broken = r.broken || code >= len(typeByCode); !r.broken {
			fields = append(fields, field{id, typeByCode[code]})
		}
	}
	return fields
}

func (r *jobReader) object(fields []field) {
	const standsAlone = 1
	if r.number() == standsAlone {
		fields = r.fields()
	}
	r.broken = r.number() != len(fields) || r.broken
	r.take((len(fields) + 7) / 8)
	for i := 0; i < len(fields) && !r.broken; i++ {
		r.value(fields[i])
	}
}

func (r *jobReader) value(f field) {
	switch f.kind {
	case 'd':
		r.take(8)
	case 'u':
		if n := r.number(); f.id == fieldSlots && r.here && slices.Contains(r.within, fieldGrantedList) {
			r.placement.Slots += n
		}
	case 's':
		switch text := r.text(); f.id {
		case fieldRequestName:
			if slices.Contains(r.within, fieldHardList) {
				r.requests = append(r.requests, text)
			}
		case fieldHost:
			r.here = sge.SameHost(text, r.host)
		case fieldMasterQueue:
			r.placement.Master = sge.SameHost(sge.HostOf(text), r.host)
		}
	case 'l':
		r.within = append(r.within, f.id)
		defer func() { r.within = r.within[:len(r.within)-1] }()
		if r.number() != 0 {
			count, _, _ := r.number(), r.text(), r.number()
			for fields := r.fields(); count > 0 && !r.broken; count-- {
				r.object(fields)
			}
		}
	case 'o':
		if r.number() != 0 {
			r.object(r.fields())
		}
	case '?':
		r.broken = true
	}
}
