package testenv

import (
	"context"
	"fmt"
	"slices"
)

// Example is the TB of an Example function, which has no testing.T.
type Example struct{ cleanups []func() }

// Helper does nothing.
func (*Example) Helper() {}

// Fatalf panics.
func (*Example) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

// Context is never cancelled.
func (*Example) Context() context.Context { return context.Background() }

// Cleanup registers a function for TearDown.
func (e *Example) Cleanup(cleanup func()) { e.cleanups = append(e.cleanups, cleanup) }

// TearDown runs the cleanups, in reverse order.
func (e *Example) TearDown() {
	for _, cleanup := range slices.Backward(e.cleanups) {
		cleanup()
	}
}
