package safefs

import (
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

func TestEveryPartOfAPathCounts(t *testing.T) {
	base := t.TempDir()
	for _, name := range []string{"safe/file", "open/file", "open/below/file", "sticky/file", "sticky/below/file"} {
		rig.Write(t, filepath.Join(base, name), "text", 0o644)
	}
	rig.Write(t, base+"/safe/loose", "", 0o646)
	require.NoError(t, os.Chmod(base+"/open", 0o777))
	require.NoError(t, os.Chmod(base+"/sticky", os.ModeSticky|0o777))
	for link, target := range map[string]string{"safe/in": "../sticky/file", "safe/out": base + "/open/below", "open/back": "../safe/file", "safe/loop": "loop"} {
		require.NoError(t, os.Symlink(target, filepath.Join(base, link)))
	}
	for name, culprit := range map[string]string{
		"safe/file": "", "safe/in": "", "sticky/file": "", "sticky/below": "",
		"safe/loose": "safe/loose", "open/file": "open", "open/below/file": "open", "safe/out/file": "open", "open/back": "open", "sticky": "sticky",
	} {
		err := Trust{}.Check(filepath.Join(base, name))
		if culprit == "" {
			require.NoError(t, err, name)
		} else {
			require.ErrorContains(t, err, filepath.Join(base, culprit)+" can be written by other users: run chmod go-w", name)
		}
	}
	require.ErrorContains(t, Trust{}.Check(base+"/safe/loop"), "too many levels")
	require.ErrorIs(t, Trust{}.Check(base+"/safe/none"), os.ErrNotExist)
	require.NoError(t, Dir{Path: base + "/sticky/new/run"}.Make())
	require.True(t, Untrusted(Dir{Path: base + "/open/run"}.Make()))
	require.NoDirExists(t, base+"/open/run")
}

// ordinarysFile returns a file of an ordinary user: this one, or else nobody.
func ordinarysFile(t *testing.T) (path, owner string) {
	account, err := user.Current()
	if os.Geteuid() == 0 {
		account, err = user.Lookup("nobody")
	}
	require.NoError(t, err)
	uid, err := strconv.Atoi(account.Uid)
	require.NoError(t, err)
	path = filepath.Join(t.TempDir(), "file")
	rig.Write(t, path, "text", 0o644)
	require.NoError(t, os.Chown(path, uid, -1))
	return path, account.Username
}

func TestRootTrustsTheCellsAdminUserAndNoOther(t *testing.T) {
	path, owner := ordinarysFile(t)
	for admin, trusted := range map[string]bool{owner: true, "none": false} {
		common := t.TempDir()
		rig.Write(t, common+"/bootstrap", "# a cell\nadmin_user   "+admin+"\n", 0o644)
		_, err := Trust{Common: common, ForRoot: true}.Read(path, 100)
		if trusted {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, "belongs to another user")
			require.ErrorContains(t, err, "run chown -h root")
		}
	}
}

func TestNoLinkLeadsOutOfADirectory(t *testing.T) {
	run, elsewhere := Dir{Path: t.TempDir()}, t.TempDir()
	rig.Write(t, elsewhere+"/file", "precious", 0o644)
	require.NoError(t, os.Symlink(elsewhere, run.Join("faults")))
	require.NoError(t, os.Symlink(elsewhere+"/file", run.Join("file")))

	for _, name := range []string{"faults/file", "file"} {
		require.Error(t, run.Replace(name, nil, 0o644))
		_, err := run.Read(name, 100)
		require.Error(t, err)
	}
	require.Error(t, run.Remove("faults/file"))
	require.NoError(t, run.Remove("file"))
	require.Equal(t, "precious", rig.Read(elsewhere+"/file"))
}
