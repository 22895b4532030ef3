package task

import "syscall"

// ownGroup starts a program in a process group of its own, and ends it if this process is killed.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
