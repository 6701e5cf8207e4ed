package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/urfave/cli/v3"

	"github.com/vdbkit/vdbkit/internal/command"
	"github.com/vdbkit/vdbkit/publisher"
	"github.com/vdbkit/vdbkit/publisher/crit"
	"github.com/vdbkit/vdbkit/publisher/s3store"
)

// newConfigFlags returns the flags of [openPublisher]. The AWS SDK reads its own variables.
func newConfigFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "dictionaries", Usage: "`DIR` of extended CRIT dictionaries", Sources: cli.EnvVars("CRIT_DICTIONARY_DIR"), TakesFile: true},
		&cli.StringFlag{Name: "bucket", Usage: "S3 bucket `NAME`", Sources: cli.EnvVars("S3_BUCKET_NAME")},
		&cli.BoolFlag{
			Name: "s3-virtual-hosted", Sources: cli.EnvVars("S3_VIRTUAL_HOSTED"),
			Usage: "address the bucket on AWS_ENDPOINT_URL as bucket.host, not as host/bucket",
		},
		&cli.StringFlag{
			Name: "s3-server-side-encryption", Sources: cli.EnvVars("S3_SERVER_SIDE_ENCRYPTION"),
			Usage: "encrypt written objects with `ALGORITHM`: AES256, aws:kms or aws:kms:dsse",
		},
		&cli.StringFlag{
			Name: "s3-kms-key-id", Sources: cli.EnvVars("S3_KMS_KEY_ID"),
			Usage: "encrypt written objects with the KMS `KEY` (ID, alias or ARN)",
		},
		&cli.DurationFlag{
			Name: "s3-patience", Sources: cli.EnvVars("S3_PATIENCE"), Value: s3store.DefaultOutageTimeout,
			Usage: "outage timeout: stop when no S3 request has succeeded for `DURATION`",
		},
	}
}

// openPublisher returns the publisher that the flags configure. It connects to nothing.
func openPublisher(ctx context.Context, cmd *command.Invocation, needsStore bool) (_ *publisher.Publisher, err error) {
	// Rejections are results and go to stdout, so only errors are logged.
	config := publisher.Config{Logger: cmd.NewLogger(slog.LevelError)}
	if config.Validator, err = loadValidator(cmd); err != nil {
		return nil, err
	}
	config.Pool, err = cmd.OpenPool(ctx, command.DatabaseURLFlag)
	if err == nil && needsStore {
		config.Store, err = openStore(ctx, cmd)
	}
	if err != nil {
		return nil, err
	}
	return publisher.New(config), nil
}

func loadValidator(cmd *command.Invocation) (crit.Validator, error) {
	directory := cmd.String("dictionaries")
	if directory == "" {
		return crit.Validator{}, nil
	}
	validator, err := crit.NewValidator(os.DirFS(directory))
	if err != nil {
		return validator, command.NewUsageError("%s: %w", directory, err)
	}
	return validator, nil
}

func openStore(ctx context.Context, cmd *command.Invocation) (publisher.Store, error) {
	if cmd.String("bucket") == "" {
		return nil, command.NewUsageError("set S3_BUCKET_NAME or pass --bucket")
	}
	outageTimeout := cmd.Duration("s3-patience")
	if outageTimeout <= 0 {
		return nil, command.NewUsageError("S3_PATIENCE (--s3-patience) is %v, expected more than 0", outageTimeout)
	}
	store, err := s3store.Open(ctx, s3store.Config{
		Bucket:               cmd.String("bucket"),
		VirtualHosted:        cmd.Bool("s3-virtual-hosted"),
		ServerSideEncryption: cmd.String("s3-server-side-encryption"),
		KMSKeyID:             cmd.String("s3-kms-key-id"),
		Patience:             outageTimeout,
		Logger:               cmd.NewLogger(slog.LevelWarn),
	})
	if err != nil {
		return nil, command.NewUsageError("%w", err)
	}
	return store, nil
}
