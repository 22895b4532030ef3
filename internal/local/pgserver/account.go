package pgserver

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"runtime"
	"strconv"
	"strings"
	"syscall"
)

// home is the folder that PostgreSQL's programs own: it holds the data and the socket.
type home struct {
	folder *os.File
	// account is who the programs run as, since they refuse root. It is nil for an ordinary user.
	account *syscall.Credential
}

func openHome(path string) (*home, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	folder, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	h := &home{folder: folder}
	if os.Geteuid() == 0 {
		if h.account, err = accountFor(path); err == nil {
			err = h.give(folder)
		}
	}
	if err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return h, nil
}

// accountFor keeps to the account that has the folder already, and else picks one.
func accountFor(path string) (*syscall.Credential, error) {
	var stat syscall.Stat_t
	if err := syscall.Stat(path, &stat); err != nil {
		return nil, err
	}
	if stat.Uid != 0 {
		return &syscall.Credential{Uid: stat.Uid, Gid: stat.Gid}, nil
	}
	account, err := user.Lookup("postgres")
	if err != nil {
		account, err = user.Lookup("nobody")
	}
	if err != nil {
		return nil, fmt.Errorf("PostgreSQL cannot run as root; add a user named postgres, or run as an ordinary user: %w", err)
	}
	uid, uidErr := strconv.ParseUint(account.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(account.Gid, 10, 32)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

// give hands a file to the programs' account.
func (h *home) give(file *os.File) error {
	if h.account == nil {
		return nil
	}
	return file.Chown(int(h.account.Uid), int(h.account.Gid))
}

// path names a file of the home for a program made by command. Root's folders
// above the home are closed to the account, so its way in is an inherited
// descriptor, and they can stay closed.
func (h *home) path(name string) string {
	if h.account != nil && runtime.GOOS == "linux" {
		return "/proc/self/fd/3/" + name
	}
	return h.folder.Name() + "/" + name
}

// prepare makes cmd run as the account, free of the caller's PG* variables.
func (h *home) prepare(cmd *exec.Cmd) *exec.Cmd {
	cmd.Dir = "/"
	cmd.ExtraFiles = []*os.File{h.folder}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: h.account}
	cmd.Env = []string{"LC_ALL=C"}
	for _, variable := range os.Environ() {
		switch name, _, _ := strings.Cut(variable, "="); name {
		case "PATH", "TZ", "LOCPATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "GLIBC_TUNABLES":
			cmd.Env = append(cmd.Env, variable)
		}
	}
	return cmd
}
