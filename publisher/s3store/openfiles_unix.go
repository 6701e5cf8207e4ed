//go:build unix

package s3store

import (
	"math"
	"syscall"
)

// getOpenFileLimit returns the maximum number of open file descriptors.
func getOpenFileLimit() uint64 {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxUint64
	}
	return uint64(limit.Cur) //nolint:unconvert // It is signed on FreeBSD.
}
