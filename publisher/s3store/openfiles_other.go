//go:build !unix

package s3store

import "math"

// getOpenFileLimit returns the maximum number of open file descriptors.
func getOpenFileLimit() uint64 { return math.MaxUint64 }
