package local

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"slices"
	"time"

	"github.com/sethvargo/go-retry"
)

// BuildCommands compiles the two shipped commands into dir.
func BuildCommands(ctx context.Context, dir string, flags ...string) error {
	const commands = "github.com/vdbkit/vdbkit/cmd/"
	args := slices.Concat([]string{"build", "-o", dir}, flags, []string{commands + "crit-publisher", commands + "summarizer"})
	if out, err := exec.CommandContext(ctx, "go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w: %s", err, out)
	}
	return nil
}

// FindFreeAddress returns a loopback address on which nothing listens.
func FindFreeAddress() (string, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// StartProcess starts a server and waits until it listens at address. Call stop even after an error.
func StartProcess(ctx context.Context, server *exec.Cmd, address string) (stop func(), err error) {
	if err := server.Start(); err != nil {
		return func() {}, err
	}
	stop = func() { _ = errors.Join(server.Process.Kill(), server.Wait()) }
	return stop, retryUntilReady(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func retryUntilReady(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return retry.Constant(ctx, 50*time.Millisecond, func(ctx context.Context) error { return retry.RetryableError(ready(ctx)) })
}
