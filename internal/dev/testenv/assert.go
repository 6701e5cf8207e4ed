package testenv

import (
	"errors"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// NoError fails the test if err is not nil.
func NoError(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Must returns the value of a call that must succeed: Must(call())(t).
func Must[T any](value T, err error) func(TB) T {
	return func(t TB) T {
		t.Helper()
		NoError(t, err)
		return value
	}
}

// Equal fails the test with a diff unless actual equals expected. Nil equals empty.
func Equal[T any](t TB, description string, actual, expected T) {
	t.Helper()
	diff := cmp.Diff(expected, actual, cmpopts.EquateEmpty())
	if diff != "" {
		t.Fatalf("%s (-expected +actual):\n%s", description, diff)
	}
}

// ExpectError fails the test unless the message of err contains every one of substrings.
func ExpectError(t TB, err error, substrings ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("expected an error with %q, actual: nil", substrings)
	}
	for _, substring := range substrings {
		if !strings.Contains(err.Error(), substring) {
			t.Fatalf("expected an error with %q, actual: %v", substring, err)
		}
	}
}

// ExpectErrorIs fails the test unless err wraps expected.
func ExpectErrorIs(t TB, err, expected error) {
	t.Helper()
	if !errors.Is(err, expected) {
		t.Fatalf("expected an error that wraps %q, actual: %v", expected, err)
	}
}

// WaitUntil polls condition until it is true. The timeout only keeps a broken test from hanging.
func WaitUntil(t TB, description string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(2 * time.Minute)
	for !condition() {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", description)
		}
		time.Sleep(10 * time.Millisecond)
	}
}
