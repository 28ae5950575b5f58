package setup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/safefs"
)

// setUpRecords makes records_dir. That is not in the undo log, since no undo may take the cell's records away.
func (r *run) setUpRecords() {
	if _, err := os.Stat(r.RecordsDir.Path); r.RecordsDir.Path == "" || err == nil {
		return
	}
	r.changed = true
	r.say(fmt.Sprintf("make the folder %s for job records, owned by the admin user", r.RecordsDir.Path))
	if !r.Apply {
		return
	}
	if err := makeForAdmin(r.RecordsDir); err != nil {
		r.say(fmt.Sprintf("warning: records wait on their hosts until that is done: %v", err))
	}
}

func makeForAdmin(dir safefs.Dir) error {
	admin, err := dir.Trust.Admin()
	if err != nil {
		return err
	}
	uid, uidErr := strconv.Atoi(admin.Uid)
	if parent, err := os.Stat(filepath.Dir(dir.Path)); err == nil {
		if owner, _ := safefs.Owner(parent); owner == uid && uidErr == nil {
			return safefs.Dir{Path: filepath.Dir(dir.Path)}.AsOwner(dir.Make) // root may have no rights there
		}
	}
	gid, gidErr := strconv.Atoi(admin.Gid)
	if err := errors.Join(uidErr, gidErr, dir.Make()); err != nil || uid == os.Geteuid() {
		return err
	}
	return os.Lchown(dir.Path, uid, gid)
}

// leaveRecords removes records_dir only if it is in the cell and has never had a record.
func (r *run) leaveRecords() {
	path := r.RecordsDir.Path
	hosts, err := os.ReadDir(path)
	if err != nil || filepath.Dir(path) != r.Site.Common {
		return
	}
	files, _ := filepath.Glob(filepath.Join(path, "*", "*"))
	if !slices.ContainsFunc(files, func(file string) bool { return filepath.Base(file) != records.DeliveredFile }) {
		if (safefs.Dir{Path: r.Site.Common}).AsOwner(func() error {
			for _, h := range hosts {
				if h.IsDir() {
					_ = os.Remove(filepath.Join(path, h.Name(), records.DeliveredFile))
					_ = os.Remove(filepath.Join(path, h.Name())) // this and the next fail, as they should, on a folder with records
				}
			}
			return os.Remove(path)
		}) == nil {
			return
		}
	}
	r.say(fmt.Sprintf("the job records in %s are kept", path))
}
