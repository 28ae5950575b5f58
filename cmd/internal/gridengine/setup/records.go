package setup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/store"
	"gpusensor/cmd/internal/usage"
	"gpusensor/format"
)

// HostSettings returns the settings file that setup has given to the hosts of the cell in the environment, if this host has it.
func HostSettings() string {
	cell, err := gridengine.Open()
	if err != nil {
		return ""
	}
	r, err := loadRecord(cell)
	if err != nil {
		return ""
	}
	if _, err := os.Stat(r.Settings); err != nil {
		return ""
	}
	return r.Settings
}

// setUpRecords makes records_dir. That is not in the record of changes, since no undo may take the cell's records away.
func (r *run) setUpRecords() {
	if _, err := os.Stat(r.records.Path); r.records.Path == "" || err == nil {
		return
	}
	r.changed = true
	r.say(fmt.Sprintf("make the folder %s for job records, owned by the admin user", r.records.Path))
	if !r.Apply {
		return
	}
	if err := makeForAdmin(r.records); err != nil {
		r.say(fmt.Sprintf("warning: records wait on their hosts until that is done: %v", err))
	}
}

func makeForAdmin(dir store.Dir) error {
	admin, err := dir.Trust.Admin()
	if err != nil {
		return err
	}
	uid, uidErr := strconv.Atoi(admin.Uid)
	gid, gidErr := strconv.Atoi(admin.Gid)
	if err := errors.Join(uidErr, gidErr, dir.Make()); err != nil || uid == os.Geteuid() {
		return err
	}
	return os.Lchown(dir.Path, uid, gid)
}

// leaveRecords removes records_dir only if it is in the cell and has never had a record.
func (r *run) leaveRecords() {
	path := r.records.Path
	hosts, err := os.ReadDir(path)
	if err != nil || filepath.Dir(path) != r.site.common {
		return
	}
	if files, _ := filepath.Glob(filepath.Join(path, "*", "*")); len(files) == 0 {
		for _, h := range hosts {
			if h.IsDir() {
				_ = os.Remove(filepath.Join(path, h.Name())) // this and the next fail, as they should, on a folder with records
			}
		}
		if os.Remove(path) == nil {
			return
		}
	}
	r.say(fmt.Sprintf("the job records in %s are kept", path))
}

func (d *doctor) checkRecords() {
	gpuHosts := having(d.hosts, func(h *host) bool { return h.hasCards() && !h.down() })
	if d.records.Path == "" || len(gpuHosts) == 0 {
		return
	}
	arrived, err := os.ReadDir(d.records.Path)
	if store.Absent(err) {
		d.found(applyCommand, fmt.Sprintf("the folder for job records, %s, is missing", d.records.Path))
		return
	}
	mend := fmt.Sprintf(`let the admin user write %s from there, on a shared file system; or set records_dir to such a folder, or to "off"`, d.records.Path)
	for _, h := range gpuHosts {
		has := slices.ContainsFunc(arrived, func(e os.DirEntry) bool { return gridengine.SameHost(e.Name(), h.name) })
		switch status := h.load.Get(format.RecordsName); {
		case status == "", status == usage.Off:
		case status != usage.Arriving:
			d.found(mend, fmt.Sprintf("the job records of %s do not arrive, and wait on the host: %s", h.name, status))
		case !has:
			d.found(mend, fmt.Sprintf("the job records of %s do not arrive in %s, but go to a folder that this host does not see", h.name, d.records.Path))
		}
	}
}
