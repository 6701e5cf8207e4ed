package local

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/s3store"
)

// StartMinIO starts minio from the PATH. If it is missing, the error is [exec.ErrNotFound].
func StartMinIO(ctx context.Context) (*S3, error) {
	return startS3Program(ctx, "MinIO", func(dir, address string, config s3store.Config) (func(), error) {
		data := filepath.Join(dir, "data")
		if err := os.MkdirAll(filepath.Join(data, config.Bucket), 0o700); err != nil {
			return func() {}, err
		}
		server := exec.CommandContext(ctx, "minio", "server", "--quiet", "--address", address, "--certs-dir", dir, data)
		server.Env = append(os.Environ(), "MINIO_UPDATE=off", "MINIO_BROWSER=off",
			"MINIO_ROOT_USER="+config.AccessKeyID, "MINIO_ROOT_PASSWORD="+config.SecretAccessKey)
		return StartProcess(ctx, server, address)
	})
}

// StartSeaweedFS starts weed from the PATH. If it is missing, the error is [exec.ErrNotFound].
func StartSeaweedFS(ctx context.Context) (*S3, error) {
	return startS3Program(ctx, "SeaweedFS", func(dir, address string, config s3store.Config) (func(), error) {
		// One process runs four servers, each with an HTTP port and a gRPC port.
		ports := map[string]string{"s3.port": getPort(address)}
		for _, flag := range []string{
			"s3.port.grpc", "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc",
		} {
			free, err := FindFreeAddress()
			if err != nil {
				return func() {}, err
			}
			ports[flag] = getPort(free)
		}
		server := exec.CommandContext(ctx, "weed", "server", "-s3", "-dir="+dir,
			"-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-master.telemetry=false",
			"-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=32",
			"-filer.localSocket="+filepath.Join(dir, "filer.sock"), "-s3.localSocket="+filepath.Join(dir, "s3.sock"))
		for flag, port := range ports {
			server.Args = append(server.Args, "-"+flag+"="+port)
		}
		server.Dir = dir
		server.Env = append(os.Environ(), "TMPDIR="+dir, // for its logs
			"AWS_ACCESS_KEY_ID="+config.AccessKeyID, "AWS_SECRET_ACCESS_KEY="+config.SecretAccessKey)
		kill, err := StartProcess(ctx, server, address)
		stop := func() {
			kill()
			// No flag sets the directory of these sockets.
			for _, name := range []string{"s3", "master", "volume", "filer"} {
				_ = os.Remove("/tmp/seaweedfs-" + name + "-grpc-" + ports[name+".port.grpc"] + ".sock")
			}
		}
		if err != nil {
			return stop, err
		}
		return stop, createFilerDirectory(ctx, "http://127.0.0.1:"+ports["filer.port"]+"/buckets/"+config.Bucket+"/")
	})
}

func getPort(address string) string {
	_, port, _ := net.SplitHostPort(address) // The address is from FindFreeAddress.
	return port
}

// createFilerDirectory creates a SeaweedFS bucket without an S3 client.
func createFilerDirectory(ctx context.Context, url string) error {
	return retryUntilReady(ctx, func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusCreated {
			return fmt.Errorf("POST %s: %s", url, response.Status)
		}
		return nil
	})
}

// startS3Program calls start with a new directory and a free address, and waits until the bucket is writable.
// The stop function that start returns is called even after an error.
func startS3Program(
	ctx context.Context, name string, start func(dir, address string, config s3store.Config) (stop func(), err error),
) (*S3, error) {
	address, err := FindFreeAddress()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "s3-")
	if err != nil {
		return nil, err
	}
	s3 := &S3{Config: newS3Config("http://" + address)}
	stop, err := start(dir, address, s3.Config)
	s3.Close = func() {
		stop()
		_ = os.RemoveAll(dir)
	}
	if err == nil {
		err = retryUntilReady(ctx, s3.checkWritable)
	}
	if err != nil {
		s3.Close()
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	return s3, nil
}

func (s *S3) checkWritable(ctx context.Context) error {
	const key = "readiness-check"
	// A starting server may never respond to a request, so use a short outage timeout.
	client := S3{Config: s.Config}
	client.Config.Patience = 5 * time.Second
	client.Config.Logger = slog.New(slog.DiscardHandler)
	store, err := client.Open(ctx)
	if err != nil {
		return err
	}
	if err := store.Put(ctx, key, []byte("{}")); err != nil {
		return err
	}
	return store.Delete(ctx, []publisher.Object{{Key: key}})[key]
}
